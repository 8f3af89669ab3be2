// Icons, bars and sentences. Each state has a shape and a word of its own, besides its colour.

import { html, svg } from "./dom.js";
import { printable } from "./format.js";

const RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13";
const ICONS = {
  running: `${RING}M5.2 8.2l2 2l3.6-4`,
  retrying: "M13.6 9.6A5.8 5.8 0 1 1 13 5M13.5 1.8v3.6H9.9",
  blocked: `${RING}M6.4 5.7v4.6M9.6 5.7v4.6`,
  failed: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  stopped: "M3.5 3.5h9v9h-9z",
  unknown: `${RING}M6.2 6.3a1.8 1.8 0 1 1 2.7 1.6c-.6.3-.9.6-.9 1.1M8 11.3v.01`,
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  note: `${RING}M8 7.5V11M8 5.1v.01`,
};

/** @typedef {keyof typeof ICONS} Mark */

/** @param {Mark} mark */
export function icon(mark) {
  const attributes = { class: `icon ${mark}`, viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: ICONS[mark] }));
}

/** @type {(mark: Mark, word?: string) => Element} */
export function badge(mark, word = mark) {
  return html("span", { class: `badge ${mark}` }, icon(mark), word);
}

/**
 * A bar with parts that all start at its left, the last on top. The text beside it has the figures.
 * @param {number} whole
 * @param {Record<string, number>} parts By class.
 */
export function bar(whole, parts) {
  const drawn = Object.entries({ track: whole, ...parts }).map(([name, part]) => {
    const percent = part > 0 ? Math.min(Math.max((100 * part) / whole, 1), 100) : 0;
    return svg("rect", { class: name, width: `${percent.toFixed(1)}%`, height: "100%" });
  });
  return svg("svg", { class: "bar", "aria-hidden": "true" }, ...drawn);
}

/** @param {string} text Thadam puts names in backticks. */
export function sentence(text) {
  const parts = printable(text).split(/`([^`]+)`/);
  return parts.map((part, index) => (index % 2 ? html("code", {}, part) : part));
}
