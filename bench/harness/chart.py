"""The README's chart: a panel of bars for each headline figure. It is plain SVG with its own
background, so that it reads the same on a light page and a dark one."""

from pathlib import Path
from xml.etree import ElementTree

from harness.measure import Results
from harness.tables import number

PANELS = [("trees", "seconds", "Short-lived objects (trees), seconds"),
          ("graph", "gc_ns", "Full collection (graph), ns per object"),
          ("cache", "median_max_ms", "Worst request (cache), ms"),
          ("frag", "rss_release", "Memory after release (frag), MiB")]
LABELS = {"loam": "Loam", "drop-in": "Loam's drop-in", "boehm": "Boehm", "go": "Go",
          "glibc": "glibc, by hand", "mimalloc": "mimalloc, by hand"}
COLOURS = {"Loam": "#1b7a4b", "Loam's drop-in": "#7cbf9c"}
PANEL_WIDTH, PANEL_HEIGHT, ROW, LABEL_WIDTH, BAR_WIDTH, MARGIN = 420, 200, 22, 125, 225, 16


def bars(results: Results, workload: str, name: str) -> list[tuple[float, str]]:
    """The figure and label of each bar, best first."""
    found, jvms = [], []
    for peer in results.peers(workload):
        value = results.figure(f"{workload}/{peer}", name)
        if peer.startswith("jvm"):
            jvms.append(value)
        elif peer in LABELS and not (name == "gc_ns" and "by hand" in LABELS[peer]):
            found.append((value, LABELS[peer]))
    return sorted(found + ([(min(jvms), "JVM, best tried")] if jvms else []))


def add(parent: ElementTree.Element, tag: str, text: str = "",
        **attributes: float | str) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {name.replace("_", "-"): str(value)
                                                   for name, value in attributes.items()})
    element.text = text
    return element


def draw(results: Results, path: Path) -> bool:
    """Returns false, and writes nothing, if no panel has a figure."""
    panels = [(title, rows) for workload, name, title in PANELS
              if (rows := bars(results, workload, name))]
    if not panels:
        return False
    width, height = 2 * PANEL_WIDTH + MARGIN, (len(panels) + 1) // 2 * PANEL_HEIGHT + 2 * MARGIN
    svg = ElementTree.Element("svg", {
        "xmlns": "http://www.w3.org/2000/svg", "width": str(width), "height": str(height),
        "viewBox": f"0 0 {width} {height}", "font-family": "sans-serif", "font-size": "13",
        "fill": "#222"})
    add(svg, "title", "Loam and its peers")
    add(svg, "rect", width=width, height=height, rx=6, fill="#fff")
    for index, (title, rows) in enumerate(panels):
        left, top = MARGIN + index % 2 * PANEL_WIDTH, MARGIN + index // 2 * PANEL_HEIGHT
        panel = add(svg, "g", transform=f"translate({left} {top})")
        add(panel, "text", title, y=13, font_weight="bold")
        for row, (value, label) in enumerate(rows):
            y, length = 26 + row * ROW, round(max(1, BAR_WIDTH * value / rows[-1][0]), 1)
            add(panel, "text", label, x=LABEL_WIDTH - 8, y=y + 12, text_anchor="end")
            add(panel, "rect", x=LABEL_WIDTH, y=y, width=length, height=ROW - 6,
                fill=COLOURS.get(label, "#b4b9bf"))
            add(panel, "text", number(value), x=round(LABEL_WIDTH + length + 6), y=y + 12)
    add(svg, "text", "Shorter is better.", x=MARGIN, y=height - 12, fill="#666")
    ElementTree.indent(svg)
    ElementTree.ElementTree(svg).write(path, encoding="unicode")
    return True
