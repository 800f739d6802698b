"""Cluster mining against COBWEB, as in Paliouras et al.: `python -m benchmarks.comparison`.

It runs over HTTP, and redraws the trade-off curves in docs/.
"""

from collections.abc import Sequence
from pathlib import Path

from benchmarks import sites
from benchmarks.accuracy import Json
from benchmarks.measure import print_table
from benchmarks.service_process import ServiceProcess

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
STUDIES = {"msweb": ["items"], "msnbc": ["items", "transitions"], "wikispeedia": ["topics"]}
METHODS: dict[str, Json] = {
    "Cluster mining": {"method": "cliques"},
    "COBWEB, level 2": {"method": "cobweb", "level": 2},
    "COBWEB, level 3": {"method": "cobweb", "level": 3},
    "COBWEB, automatic": {"method": "cobweb"},
}
COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73")
LEFT, TOP, PLOT_SIZE = 55, 35, 280


def build_reports(service: ServiceProcess, site: str, based_on: str) -> list[Json]:
    """Run every method in one build, and return their reports."""
    recipe = {"communities": [method | {"based_on": based_on} for method in METHODS.values()]}
    model_number = service.run_job(f"{site}/builds", recipe)["model"]
    return list(service.call("GET", f"{site}/models/{model_number}")["communities"])


def format_metrics(report: Json) -> list[str]:
    return [
        f"{report['area']:.2f}",
        f"{report['count']:,}",
        f"{report['mean_size']:.1f}",
        f"{report['coverage']:.2f}",
        f"{report['distinctiveness']:.2f}",
        f"{report['visitors_matched']:.0%}",
    ]


def render_chart(title: str, reports: Sequence[Json]) -> str:
    """Return an SVG of each sweep, with a circle at the point that the build selected."""
    elements = [
        '<svg xmlns="http://www.w3.org/2000/svg" width="500" height="360" font-size="12" '
        'font-family="DejaVu Sans, sans-serif">',
        '<rect width="500" height="360" fill="white"/>',
        _render_text(LEFT + PLOT_SIZE / 2, TOP - 15, title),
        *_render_axes(),
    ]
    for index, (name, colour, report) in enumerate(zip(METHODS, COLOURS, reports, strict=True)):
        coordinates = dict.fromkeys(
            _project_point(point) for point in report["curve"] if point["count"]
        )
        points = " ".join(f"{x},{y}" for x, y in coordinates)
        x, y = _project_point(report)
        legend_x, legend_y = LEFT + PLOT_SIZE + 12, TOP + 10 + 20 * index
        elements += [
            f'<g fill="none" stroke="{colour}" stroke-width="1.5" stroke-linejoin="round">',
            f'<polyline points="{points}"/><circle cx="{x}" cy="{y}" r="4"/>',
            f'<path d="M{legend_x} {legend_y}h16"/></g>',
            _render_text(legend_x + 22, legend_y + 4, name, "start"),
        ]
    return "\n".join([*elements, "</svg>\n"])


def _project_point(point: Json) -> tuple[int, int]:
    return (
        round(LEFT + PLOT_SIZE * (1 - point["distinctiveness"])),
        round(TOP + PLOT_SIZE * (1 - point["coverage"])),
    )


def _render_axes() -> list[str]:
    y_label = _render_text(-TOP - PLOT_SIZE / 2, LEFT - 36, "Coverage")
    elements = [
        _render_text(LEFT + PLOT_SIZE / 2, TOP + PLOT_SIZE + 36, "1 - distinctiveness"),
        f'<g transform="rotate(-90)">{y_label}</g>',
    ]
    for tick in (fifths / 5 for fifths in range(6)):
        x, y = LEFT + PLOT_SIZE * tick, TOP + PLOT_SIZE * (1 - tick)
        elements += [
            f'<path d="M{x:g} {TOP}v{PLOT_SIZE}M{LEFT} {y:g}h{PLOT_SIZE}" stroke="#ddd"/>',
            _render_text(x, TOP + PLOT_SIZE + 17, f"{tick:g}"),
            _render_text(LEFT - 8, y + 4, f"{tick:g}", "end"),
        ]
    return elements


def _render_text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{text}</text>'


def main() -> None:
    header = ["Area", "Communities", "Mean size", "Coverage", "Distinctiveness", "Visitors matched"]
    for name, kinds in STUDIES.items():
        with sites.serve_site(name) as service:
            for kind in kinds:
                reports = build_reports(service, sites.SITE, kind)
                title = f"{name}, {reports[0]['features']:,} {kind}"
                rows = [
                    [method, *format_metrics(report)]
                    for method, report in zip(METHODS, reports, strict=True)
                ]
                print_table([title, *header], rows)
                (DOCS_DIRECTORY / f"comparison-{name}-{kind}.svg").write_text(
                    render_chart(title, reports)
                )


if __name__ == "__main__":
    main()
