"""Groups the distinct names in the view `triples` into nodes."""

from collections import Counter
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from triplefx.graph.names import normalize_name
from triplefx.graph.resolver import Definition, EntityResolver
from triplefx.graph.storage import BATCH_ROWS, open_view_writer

MAX_ALIASES = 100  # for each node; the most frequent are kept

SELECT_NAMES = """
SELECT name, type, mention, count(*) AS count FROM (
    SELECT subject AS name, subject_type AS type, subject_mention AS mention FROM triples
    UNION ALL SELECT object, object_type, object_mention FROM triples
) GROUP BY ALL
"""
NAME_SCHEMA = pa.schema(
    [
        *((column, pa.string()) for column in ("name", "type", "mention")),
        ("count", pa.int64()),
        ("key", pa.string()),
        ("normalized_name", pa.string()),  # null where it equals `name`
    ]
)
# Most names are a node on their own, exactly as they are written. Only the others are aggregated
# and joined to the triples. A hash collision adds names to `variants`, which changes no result.
CREATE_NODES = f"""
CREATE TABLE shared_hashes AS
    SELECT hash(key) AS hash FROM names GROUP BY ALL
    HAVING count(*) > 1 OR bool_or(coalesce(mention, normalized_name) IS NOT NULL)
    UNION SELECT hash(key) FROM user_names;
CREATE TABLE variants AS
    SELECT key, name, coalesce(normalized_name, name) AS label, mention, type, count
    FROM names SEMI JOIN shared_hashes ON hash(key) = hash;
CREATE TABLE labels AS
    -- The label that sorts first names the node. Mixed case wins a tie in frequency.
    SELECT key, coalesce(user_names.name, label) AS node FROM (
        SELECT key, arg_min(label, (
            is_acronym, starts_with(label, 'the '), -count,
            label IN (upper(label), lower(label)), length(label), label
        )) AS label
        FROM (
            SELECT key, label, sum(count)::BIGINT AS count,
                key LIKE '% %' AND label NOT LIKE '% %' AS is_acronym
            FROM variants GROUP BY key, label
        ) GROUP BY key
    ) LEFT JOIN user_names USING (key);
CREATE TABLE types AS
    SELECT key, arg_min(type, (-count, type)) AS type FROM (
        SELECT key, type, sum(count)::BIGINT AS count FROM variants WHERE type NOTNULL GROUP BY ALL
    ) GROUP BY key;
CREATE TABLE aliases AS
    SELECT key, list_transform(
        list_sort(list({{'rank': -count, 'alias': alias}}))[:{MAX_ALIASES}], lambda x: x.alias
    ) AS aliases FROM (
        SELECT key, alias, sum(count)::BIGINT AS count
        FROM (SELECT key, count, unnest([label, mention]) AS alias FROM variants)
        JOIN labels USING (key) WHERE alias <> node GROUP BY ALL
    ) GROUP BY key;
CREATE TABLE merged_nodes AS
    FROM labels LEFT JOIN types USING (key) LEFT JOIN aliases USING (key);
CREATE TABLE merged_names AS
    SELECT name, node, type, aliases
    FROM (SELECT DISTINCT name, key FROM variants) JOIN merged_nodes USING (key);
CREATE VIEW nodes AS
    SELECT name, type, NULL::VARCHAR[] AS aliases FROM names
    ANTI JOIN shared_hashes ON hash(key) = hash
    UNION ALL SELECT node, type, aliases FROM merged_nodes;
DROP TABLE variants;
DROP TABLE labels;
DROP TABLE types;
DROP TABLE aliases;
"""


def create_nodes(
    connection: DuckDBPyConnection,
    resolver: EntityResolver,
    definitions: Counter[Definition],
    directory: Path,
) -> None:
    """Create `nodes` (name, type, aliases) and `merged_names` (name, node, type, aliases).

    A name that is not in `merged_names` is its own node, and has one type and no alias.
    """
    compute_node_key = resolver.create_key_function(definitions)
    normalize = normalize_name if resolver.normalize else str
    with open_view_writer(connection, "names", NAME_SCHEMA, directory) as write_table:
        for batch in connection.sql(SELECT_NAMES).to_arrow_reader(BATCH_ROWS):
            names = batch["name"].to_pylist()
            mentions = batch["mention"].dictionary_encode()
            normalized_mentions = list(map(normalize, mentions.dictionary.to_pylist()))
            columns = [
                batch["name"],
                batch["type"],
                pa.array(normalized_mentions, pa.string()).take(mentions.indices),
                batch["count"],
                list(map(compute_node_key, names)),
                [None if (label := normalize(name)) == name else label for name in names],
            ]
            write_table(pa.table(columns, schema=NAME_SCHEMA))
    user_names = {"key": list(resolver.user_names), "name": list(resolver.user_names.values())}
    connection.register(
        "user_names", pa.table({k: pa.array(v, pa.string()) for k, v in user_names.items()})
    )
    connection.execute(CREATE_NODES)
