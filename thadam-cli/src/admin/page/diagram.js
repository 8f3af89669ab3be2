// The pipeline as four columns of nodes. The browser lays them out, and the edges follow.

import { byId, html, svg, update } from "./dom.js";
import { bytes, count, duration, printable, rate } from "./format.js";
import { groups } from "./lists.js";
import { badge, bar } from "./marks.js";
import { senders } from "./verdict.js";

/** @import { Child } from "./dom.js" */
/** @import { Dataset, Disk, Live, Plugin, Sink } from "./types.js" */
/** @typedef {{ from: string, to: string, flow: "flowing" | "idle" | "held" }} Edge */

/** A longer column has smaller nodes. */
const ROOMY_NODES = 5;

/** In a group with a longer name, each node has a row to itself. */
const SHORT_NAME = 16;

/** A running sink always has a few messages in flight; they are a backlog once they are this old. */
const BACKLOG_SECONDS = 2;

/** @type {Edge[]} */
let edges = [];

/** @param {Dataset} dataset */
function keyOf({ id, source }) {
  return source === null ? `sink ${id}` : `dataset ${id}`;
}

/** @type {(plugin: Plugin) => Edge["flow"]} */
function flowOf(plugin) {
  if (plugin.state !== "running" && plugin.state !== "stopped") return "held";
  return plugin.rate > 0 ? "flowing" : "idle";
}

/** @type {(key: string, classes: string, name: string, ...rest: Child[]) => Element} */
function node(key, classes, name, ...rest) {
  const title = html("h3", { class: name.length > SHORT_NAME && "long" }, name);
  return html("li", { class: `node ${classes}`, "data-key": key }, title, ...rest);
}

/** @type {(key: string, plugin: Plugin, isCurrent: boolean, about: string, ...facts: Child[]) => Element} */
function pluginNode(key, plugin, isCurrent, about, ...facts) {
  const state = isCurrent ? plugin.state : "unknown";
  return node(
    key,
    state,
    plugin.id,
    badge(state),
    html("p", { class: "about", title: about }, about),
    html("p", { class: "rate" }, isCurrent ? rate(plugin.rate) : "–"),
    ...facts.map((fact) => fact && html("p", { class: "fact" }, fact)),
  );
}

/** @type {(sink: Sink, isCurrent: boolean) => Element} */
function sinkNode(sink, isCurrent) {
  const age = sink.oldest_seconds ?? 0;
  const waiting = `${sink.counting ? "≤" : ""}${count(sink.waiting)} waiting for ${duration(age)}`;
  const facts = [
    age > BACKLOG_SECONDS && waiting,
    sink.quarantined > 0 && `${count(sink.quarantined)} in quarantine`,
  ];
  const about = `${sink.kind} ← ${sink.datasets.map(({ id }) => id).join(", ")}`;
  return pluginNode(`sink ${sink.id}`, sink, isCurrent, about, facts.filter(Boolean).join(" · "));
}

/** @type {(disk: Disk, sinks: Sink[]) => Element} */
function walNode({ wal_bytes, wal_owed_bytes, wal_max_bytes, seconds_left }, sinks) {
  // What is owed is an estimate, so a small share is not worth a figure.
  const percent = Math.floor((100 * wal_owed_bytes) / wal_max_bytes);
  return node(
    "wal",
    "wal",
    sinks.some((sink) => sink.waiting) ? `Backlog takes ${percent || "<1"}%` : "No backlog",
    bar(wal_max_bytes, { kept: wal_bytes, owed: wal_owed_bytes }),
    html("p", { class: "about" }, `${bytes(wal_bytes)} of ${bytes(wal_max_bytes)} used`),
    seconds_left !== null && html("p", { class: "fact" }, `full in ${duration(seconds_left)}`),
  );
}

/**
 * Each captured dataset, followed by the stages that derive from it.
 * @type {(live: Live, isCurrent: boolean) => { nodes: Element[], edges: Edge[] }}
 */
function datasetNodes({ status, stages }, isCurrent) {
  const taken = status.sinks.flatMap((sink) => sink.datasets).filter((it) => it.source !== null);
  /** @type {ReturnType<typeof datasetNodes>} */
  const made = { nodes: [], edges: [] };
  const addStagesOf = (/** @type {string} */ from) => {
    for (const stage of status.sinks.filter(({ id }) => stages.includes(id))) {
      if (!stage.datasets.some((input) => keyOf(input) === from)) continue;
      const [to, element] = [`sink ${stage.id}`, sinkNode(stage, isCurrent)];
      element.classList.add("stage");
      made.nodes.push(element);
      made.edges.push({ from, to, flow: flowOf(stage) });
      addStagesOf(to);
    }
  };
  for (const dataset of new Map(taken.map((it) => [it.id, it])).values()) {
    const about = printable(`${dataset.source} · ${dataset.topic ?? "any topic"}`);
    const to = keyOf(dataset);
    made.nodes.push(node(to, "dataset", dataset.id, html("p", { class: "about", title: about }, about)));
    const takers = status.sinks.filter((sink) => sink.datasets.some((it) => keyOf(it) === to));
    made.edges.push({ from: "wal", to, flow: takers.some((it) => it.rate > 0) ? "flowing" : "idle" });
    addStagesOf(to);
  }
  return made;
}

/**
 * Many sinks are grouped by what they take, and a group's sinks share their edges.
 * @type {(sinks: Sink[], isCurrent: boolean) => { nodes: Element[], edges: Edge[] }}
 */
function sinkNodes(sinks, isCurrent) {
  const taken = (/** @type {Sink} */ sink) => sink.datasets.map(({ id }) => id).sort().join(", ");
  const isGrouped = sinks.length > ROOMY_NODES && new Set(sinks.map(taken)).size < sinks.length;
  /** @type {ReturnType<typeof sinkNodes>} */
  const made = { nodes: [], edges: [] };
  for (const [name, members] of groups(sinks, isGrouped ? taken : ({ id }) => id)) {
    const to = isGrouped ? `group ${name}` : `sink ${name}`;
    const nodes = members.map((sink) => sinkNode(sink, isCurrent));
    if (isGrouped) {
      const parts = [html("p", { class: "about" }, `← ${name}`), html("ul", { class: "dense" }, ...nodes)];
      made.nodes.push(html("li", { class: "group", "data-key": to }, ...parts));
    } else {
      made.nodes.push(...nodes);
    }
    const flows = members.map(flowOf);
    const flow = flows.includes("flowing") ? "flowing" : flows.includes("held") ? "held" : "idle";
    for (const dataset of members[0].datasets) made.edges.push({ from: keyOf(dataset), to, flow });
  }
  return made;
}

/** @type {(title: string, nodes: Element[]) => Element} */
function column(title, nodes) {
  const list = html("ul", { class: nodes.length > ROOMY_NODES && "dense" }, ...nodes);
  return html("div", { class: "column" }, html("h2", {}, title), list);
}

/** @type {(live: Live, isCurrent: boolean) => void} */
export function showDiagram(live, isCurrent) {
  const { sources, disk } = live.status;
  const [datasets, sinks] = [datasetNodes(live, isCurrent), sinkNodes(senders(live), isCurrent)];
  update(
    byId("nodes"),
    column("Sources", sources.map((it) => pluginNode(`source ${it.id}`, it, isCurrent, it.kind))),
    column("WAL", [walNode(disk, live.status.sinks)]),
    column(live.stages.length ? "Datasets and stages" : "Datasets", datasets.nodes),
    column("Sinks", sinks.nodes),
  );
  edges = [
    ...sources.map((it) => ({ from: `source ${it.id}`, to: "wal", flow: flowOf(it) })),
    ...datasets.edges,
    ...sinks.edges,
  ].map((edge) => (isCurrent ? edge : { ...edge, flow: "idle" }));
  drawEdges();
}

/** While the pointer is on a node, the edges of the others fade. */
export function drawEdges() {
  const origin = byId("edges").getBoundingClientRect();
  const nodes = [...byId("nodes").querySelectorAll("li")];
  const boxes = new Map(nodes.map((it) => [it.getAttribute("data-key"), it.getBoundingClientRect()]));
  const pointed = byId("nodes").querySelector("li:hover")?.getAttribute("data-key");
  const paths = edges.map(({ from, to, flow }) => {
    const [start, end] = [boxes.get(from), boxes.get(to)];
    if (!start || !end) return null;
    const middle = (/** @type {DOMRect} */ box) => Math.round(box.top + box.height / 2 - origin.top);
    const [x1, x2] = [start.right - origin.left, end.left - origin.left];
    const [y1, y2, bend] = [middle(start), middle(end), (x1 + x2) / 2];
    // A stage is in the column of its input, below it.
    const d = x2 < x1
      ? `M${start.left - origin.left + 10} ${start.bottom - origin.top}V${y2 - 6}q0 6 6 6H${x2}`
      : `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}`;
    const isFaded = pointed && pointed !== from && pointed !== to;
    return svg("path", { d, class: isFaded ? `${flow} faded` : flow });
  });
  update(byId("edges"), ...paths);
}
