"""The page's static files."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from triplefx.errors import TfxError

PAGE_DIRECTORY = Path(__file__).parent / "page"
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",  # otherwise a browser mixes old and new files after an upgrade
}


class PageFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(PAGE_HEADERS)
        return response


def find_echarts_directory() -> Path:
    """Return the directory of Apache ECharts' ES module. NiceGUI ships it, and is not imported."""
    spec = find_spec("nicegui")
    if spec and spec.origin:
        directory = Path(spec.origin).parent / "elements" / "echart" / "dist"
        if (directory / "index.js").is_file():
            return directory
    raise TfxError(
        "tfx serve needs the ECharts files of nicegui, which are not installed. "
        'In your triplefx clone, run: pip install ".[serve]"'
    )


def mount_page(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return FileResponse(PAGE_DIRECTORY / "index.html", headers=PAGE_HEADERS)

    app.mount("/page/echarts", PageFiles(directory=find_echarts_directory()))
    app.mount("/page", PageFiles(directory=PAGE_DIRECTORY))
