"""Outlet curves, for a terminal and as SVG."""

from __future__ import annotations

from dataclasses import dataclass

LOW_C, HIGH_C, LIMIT_C = 26, 43, 33


@dataclass
class Curve:
    label: str
    mark: str
    colour: str
    points: list[tuple[float, float]]  # seconds from the job's start, and outlet °C

    @property
    def peak(self) -> float:
        return max(outlet for _, outlet in self.points)

    @property
    def seconds_over(self) -> int:
        return sum(outlet > LIMIT_C for _, outlet in self.points)


def as_text(curves: list[Curve], first_s: int, last_s: int, width: int = 70) -> str:
    rows = {degrees: ["-" if degrees == LIMIT_C else " "] * width for degrees in range(HIGH_C, LOW_C - 1, -1)}

    def column(time: float) -> int:
        return round((time - first_s) / (last_s - first_s) * (width - 1))

    for curve in curves:
        for time, outlet in curve.points:
            rows[min(HIGH_C, max(LOW_C, round(outlet)))][column(time)] = curve.mark
    axis = [" "] * (width + 6)
    for time in range(first_s, last_s + 1, 30):
        axis[column(time) : column(time) + len(f"{time} s")] = f"{time} s"
    lines = [f"{degrees} °C |{''.join(row)}{' limit' * (degrees == LIMIT_C)}".rstrip() for degrees, row in rows.items()]
    return "\n".join([*lines, "      +" + "-" * width, "       " + "".join(axis).rstrip()])


def as_svg(curves: list[Curve], first_s: int, last_s: int) -> str:
    left, right, top, bottom = 56, 700, 40, 290

    def x(time: float) -> str:
        return f"{left + (time - first_s) / (last_s - first_s) * (right - left):.1f}"

    def y(outlet: float) -> float:
        return round(bottom - (outlet - LOW_C) / (HIGH_C - LOW_C) * (bottom - top), 1)

    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 340" width="720" height="340" '
        'font-family="sans-serif" font-size="13" fill="#333">',
        '<rect width="720" height="340" fill="white"/>',
        f'<text x="{left}" y="22" font-size="15">Outlet air of two simulated racks as a 33.6 kW job starts</text>',
        f'<text x="{(left + right) / 2}" y="330" text-anchor="middle">seconds from the job\'s start</text>',
    ]
    for degrees in range(LOW_C + 1, HIGH_C, 3):
        style = 'stroke="#333" stroke-dasharray="5 4"' if degrees == LIMIT_C else 'stroke="#e4e4e4"'
        parts.append(f'<path d="M{left} {y(degrees)}H{right}" {style}/>')
        parts.append(f'<text x="{left - 6}" y="{y(degrees) + 4}" text-anchor="end">{degrees} °C</text>')
    parts.append(f'<text x="{left + 4}" y="{y(LIMIT_C) - 5}">limit</text>')
    for time in range(first_s, last_s + 1, 30):
        parts.append(f'<text x="{x(time)}" y="{bottom + 18}" text-anchor="middle">{time}</text>')
    for row, curve in enumerate(curves):
        points = " ".join(f"{x(time)},{y(outlet)}" for time, outlet in curve.points)
        parts.append(f'<polyline points="{points}" fill="none" stroke="{curve.colour}" stroke-width="2.5"/>')
        place = f'x="{right}" y="{top + 8 + 18 * row}" text-anchor="end" fill="{curve.colour}"'
        parts.append(f"<text {place}>{curve.label}: peak {curve.peak:.1f} °C</text>")
    return "\n".join([*parts, "</svg>\n"])
