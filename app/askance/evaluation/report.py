"""An evaluation as one HTML page."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from askance.evaluation import charts, wording
from askance.evaluation.figures import Figures
from askance.evaluation.sections import sections


def render(evaluation: Figures) -> str:
    environment = Environment(
        loader=PackageLoader("askance.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for show in (
        wording.percent,
        wording.quantity,
        wording.decimal,
        wording.interval,
        wording.money,
    ):
        environment.filters[show.__name__] = show
    page = environment.get_template("report.html")
    return page.render(
        found=evaluation, charts=charts, sections=sections(evaluation), nothing=wording.NOTHING
    )
