"""Draw docs/f1-speed.svg from the first table of docs/speed.md."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"


def main() -> None:
    table = re.search(r"(^\|.*\n)+", (DOCS / "speed.md").read_text("utf-8"), re.MULTILINE)[0]
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    for line in table.splitlines()[2:]:
        name, f1, speed = (cell.strip() for cell in re.sub("[`*]", "", line).split("|")[1:4])
        x, y = float(speed.replace(",", "")), re.match(r"[\d.]+", f1)
        if y:
            axes.plot(x, float(y[0]), "o", color="C0")
            axes.annotate(name, (x, float(y[0])), (0, 6), textcoords="offset points", ha="center")
        else:
            axes.axvline(x, color="grey", linestyle=":")
            transform = axes.get_xaxis_transform()
            axes.text(
                x,
                0.45,
                name,
                color="grey",
                transform=transform,
                rotation=90,
                ha="right",
                va="center",
            )
    axes.set(xscale="log", xlabel="texts a second, on two cores", ylabel="F1 on WebNLG test")
    axes.margins(0.12, 0.2)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    figure.savefig(DOCS / "f1-speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
