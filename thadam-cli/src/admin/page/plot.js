// One plot over time. Its lines break where there is no sample, and never guess one.

import { html, svg, update } from "./dom.js";
import { clock, short } from "./format.js";

/** @import { Point, Sample } from "./history.js" */

/**
 * @typedef {object} Period
 * @property {Point[]} points
 * @property {number} span
 * @property {number} step
 * @property {number[]} restarts
 * @property {Point | undefined} latest Of the last second, whatever the step.
 */

const [HEIGHT, TOP, BOTTOM, LEFT] = [132, 8, 112, 40];

/** A page that was just opened starts with this many steps, and grows to its range. */
const LEAST_STEPS = 30;

/** A slow answer is no gap. */
const LEAST_GAP = 5e3;

/** @param {number} peak Gives a round number above it, whose half is whole. */
function ceiling(peak) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  const multiples = unit > 1 ? [1.2, 1.6, 2, 3, 4, 6, 8, 10, 12] : [2, 4, 6, 8, 10, 12];
  return unit * (multiples.find((it) => it * unit > peak * 1.05) ?? 12);
}

/** @type {(points: Point[], step: number) => Point[][]} */
function runs(points, step) {
  /** @type {Point[][]} */
  const all = [];
  points.forEach((point, index) => {
    const before = points[index - 1];
    if (!point.samples) return;
    if (!before?.samples || point.time - before.time > Math.max(step, LEAST_GAP)) all.push([]);
    all.at(-1)?.push(point);
  });
  return all;
}

/**
 * @param {HTMLElement} figure
 * @param {(keyof Sample)[]} series
 * @param {(value: number) => string} format
 * @param {Period} period
 * @param {number | null} pointer How far from its left the pointer is, if it is on a plot.
 */
export function showPlot(figure, series, format, period, pointer) {
  const { points, span, step, restarts, latest } = period;
  const now = points.at(-1)?.time ?? 0;
  const width = figure.clientWidth;
  const start = now - Math.min(Math.max(now - (points[0]?.time ?? now), LEAST_STEPS * step), span);
  const peak = Math.max(0, ...points.flatMap((point) => series.map((key) => point[key])));
  // No lower than a second of capture, or the few messages in flight would look like a backlog.
  const top = ceiling(Math.max(peak, ...points.map((point) => point.captured)));
  const x = (/** @type {number} */ time) =>
    Math.round(LEFT + (Math.max(time - start, 0) / (now - start)) * (width - LEFT - 2));
  const y = (/** @type {number} */ value) => (BOTTOM - (value / top) * (BOTTOM - TOP)).toFixed(1);
  /** @type {(x: number, y: number, anchor: string, text: string) => Element} */
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  /** @type {(time: number, name: string) => Element} */
  const upright = (time, name) => svg("path", { class: name, d: `M${x(time)} ${TOP}V${BOTTOM}` });

  const axes = [0, top / 2, top].flatMap((value) => [
    svg("path", { class: "grid", d: `M${LEFT} ${y(value)}H${width}` }),
    label(LEFT - 8, Number(y(value)) + 4, "end", short(value)),
  ]);
  const missed = points.map((point, index) => {
    const from = points[index - 1]?.time ?? point.time;
    const since = x(point.time - from > Math.max(step, LEAST_GAP) ? point.time : from);
    return point.missed ? `M${since} ${TOP}H${x(Math.min(point.time + step, now))}V${BOTTOM}H${since}z` : "";
  });
  const lines = series.flatMap((key) => {
    const [line, area] = [/** @type {string[]} */ ([]), /** @type {string[]} */ ([])];
    for (const run of runs(points, step)) {
      const path = run.map((point) => `${x(point.time)} ${y(point[key])}`).join("L");
      line.push(`M${path}h0`);
      area.push(`M${path}V${BOTTOM}H${x(run[0]?.time ?? now)}z`);
    }
    return [
      svg("path", { class: `area ${key}`, d: area.join("") }),
      svg("path", { class: `line ${key}`, d: line.join("") }),
    ];
  });
  const marks = restarts.filter((time) => time > start).map((time) => Math.min(time, now));
  const lastMark = marks.at(-1);

  const pointed = pointer === null ? undefined : points.find((point) => x(point.time) >= pointer);
  const shown = pointed ?? latest;
  const legend = series.map((key) => {
    const sample = svg("path", { class: `line ${key}`, d: "M1 4h16" });
    const value = !!shown?.samples && html("b", {}, format(shown[key]));
    return html("span", {}, svg("svg", { "aria-hidden": "true" }, sample), value, ` ${key}`);
  });
  const summary = `${series.join(" and ")} since ${clock(start)}, at most ${short(peak)}`;
  const when = [shown?.missed && "no answer", pointed && `at ${clock(pointed.time)}`].filter(Boolean);
  update(
    figure,
    html("figcaption", {}, ...legend, html("span", {}, when.join(" "))),
    svg(
      "svg",
      { class: "plot", height: HEIGHT, role: "img", "aria-label": summary },
      svg("path", { class: "missed", d: missed.join("") }),
      ...axes,
      label(LEFT, HEIGHT - 3, "start", clock(start)),
      label((LEFT + width) / 2, HEIGHT - 3, "middle", clock((start + now) / 2)),
      label(width, HEIGHT - 3, "end", "now"),
      ...lines,
      ...marks.map((time) => upright(time, "restart")),
      lastMark !== undefined && label(Math.max(x(lastMark) - 5, 2 * LEFT), TOP + 13, "end", "restart"),
      pointed && upright(pointed.time, "pointer"),
    ),
  );
}
