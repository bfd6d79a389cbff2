"""Invented sentences, for verifying, warming up and timing a model."""

SENTENCES = (
    "Norvale Rail is based in Porto.",
    "Ines Okoro was born in Lagos, Nigeria, on 4 March 1961.",
    "The Halden Bridge crosses the Danube near Linz, in Austria.",
    "Marta Velde studied chemistry at the University of Oslo before she joined Brightwater Labs.",
    "Salt and Cinder is a 1998 novel by the Irish writer Colm Harrigan, published by Penguin.",
    "It rained all week, so we stayed in.",
    "Tomas Ilk, who played for Sparta Prague until 2011, now manages a club in Slovakia.",
    "Kestrel Airport serves the city of Aarhus in Denmark and has a runway 2,700 metres long.",
    "The film Winter Orchard was directed by Lucia Ferrante and stars Paul Adeyemi and Hana Sato.",
    "Bakso is a dish from Indonesia that is made with noodles, celery and beef.",
    "After the war, Edith Marlowe moved to Toronto, where she married the painter Louis Garnier "
    "and died in 1987.",
    "Orbis Motors, a subsidiary of Tanaka Industries, was founded in Osaka in 1952 by Kenji Mori.",
    "The committee will publish its findings once every member has read the draft.",
    "Lake Verity lies in Ontario, Canada, and drains into the Ottawa River.",
    "Glass Harbour is the second album by the Scottish band The Lanterns. It was released by "
    "Island Records in 2004, and was followed by Northern Static three years later.",
    "Amara Diallo is a member of the Green Party and has been mayor of Lyon, France, since 2020.",
    "The tower at 40 Canal Street in Chicago, Illinois, has 52 floors, was designed by the "
    "architect Ruth Keller, and was completed in 1974 for the Meridian Insurance Company.",
    "Prices rose again in the spring, although fewer people than expected seemed to notice.",
    "Colonel James Whitlock served in the United States Air Force during the Korean War.",
    "Starfall Tactics was developed by Ember Studio for Microsoft Windows and the PlayStation 4.",
)
