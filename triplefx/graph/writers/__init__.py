"""One writer for each graph format."""

from triplefx.graph.writers.graphml import write_graphml
from triplefx.graph.writers.neo4j import write_neo4j
from triplefx.graph.writers.parquet import write_parquet
from triplefx.graph.writers.rdf import write_rdf

WRITERS = {
    "rdf": write_rdf,
    "neo4j": write_neo4j,
    "graphml": write_graphml,
    "parquet": write_parquet,
}
