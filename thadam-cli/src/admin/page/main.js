// Keeps what the pipeline last said, and draws the page from it.

import { ask, repeat } from "./connection.js";
import { drawEdges, showDiagram } from "./diagram.js";
import { byId, html, update } from "./dom.js";
import { clock, count, duration, printable, rate } from "./format.js";
import { History, RANGES } from "./history.js";
import { sum } from "./lists.js";
import { icon } from "./marks.js";
import { quarantinePanel, topicsPanel } from "./panels.js";
import { showPlot } from "./plot.js";
import { KnownTopics } from "./topics.js";
import { noticeRows, notices, senders, verdict } from "./verdict.js";

/** @import { Absence } from "./connection.js" */
/** @import { Causes, Live, Reading, Topics } from "./types.js" */
/** @import { Notice, Verdict } from "./verdict.js" */

/** In milliseconds. */
const [LIVE_EVERY, DISK_EVERY, RESTART_IS_NEWS] = [1000, 3000, 600e3];
const MOST_RESTARTS = 50;

/** Stands for all the sinks together. No sink has this id. */
const ALL = "";

/** @type {Live | undefined} */
let live;
let answeredAt = 0;
/** @type {Absence | undefined} */
let absence;
/** @type {number[]} */
let restarts = [];
/** @type {Map<string, History>} By sink. */
let histories = new Map();
/** @type {number | null} */
let pointer = null;
/** @type {{ topics: Reading<Topics> | null, causes: Reading<Causes[]> | null }} */
const readings = { topics: null, causes: null };
const known = new KnownTopics();

/** @param {Live} answer */
function takeIn(answer) {
  answeredAt = Date.now();
  // Another version has other files, and may send other figures.
  if (live && live.version !== answer.version) location.reload();
  if (live && live.run !== answer.run) {
    const started = answeredAt - (answeredAt % 1000) - answer.status.uptime_seconds * 1000;
    restarts = [...restarts, started].slice(-MOST_RESTARTS);
  }
  live = answer;
}

/** @param {Live} live */
function record(live) {
  const captured = sum(live.status.sources, (source) => source.rate);
  const ids = [ALL, ...live.status.sinks.map(({ id }) => id)];
  histories = new Map(ids.map((id) => [id, histories.get(id) ?? new History()]));
  for (const [id, history] of histories) {
    const sinks = id === ALL ? senders(live) : live.status.sinks.filter((sink) => sink.id === id);
    const delivered = sum(sinks, (sink) => sink.rate);
    const waiting = sum(sinks, (sink) => sink.waiting);
    history.add(Date.now(), absence ? null : { captured, delivered, waiting });
  }
}

/** @type {(name: string, verdict: Verdict) => void} */
function showVerdict(name, { mark, text }) {
  update(byId("verdict"), icon(mark), html("div", {}, html("h1", {}, name), html("p", {}, text)));
  document.title = `${text} · ${name}`;
}

/** @param {Live} live */
function showPlots(live) {
  const choice = byId("sink");
  const chosen = histories.has(choice.value) ? choice.value : ALL;
  update(choice, ...[...histories.keys()].map((value) => html("option", { value }, value || "All sinks")));
  if (choice.value !== chosen) choice.value = chosen;
  choice.hidden = live.status.sinks.length < 2;

  const index = Number(byId("range").value);
  const history = histories.get(chosen);
  const [range, points] = [RANGES[index], history?.points[index]];
  if (!range || !points) return;
  const period = { ...range, points, restarts, latest: history?.points[0]?.at(-1) };
  showPlot(byId("rate"), ["captured", "delivered"], rate, period, pointer);
  showPlot(byId("backlog"), ["waiting"], count, period, pointer);
}

/** @type {(live: Live) => Notice[]} */
function currentNotices(live) {
  if (absence) {
    const text = `${absence.advice} What is shown below is from ${clock(answeredAt)}.`;
    return [{ mark: "failed", subject: "No live figures.", text }];
  }
  const recent = restarts.filter((time) => Date.now() - time < RESTART_IS_NEWS);
  const text = `The pipeline started again at ${recent.slice(-5).map(clock).join(", ")}.`;
  const all = notices(live, known.all);
  return recent.length ? [...all, { mark: "note", subject: "Restarted", text }] : all;
}

function show() {
  const name = printable(live?.status.name ?? "Thadam");
  if (absence) showVerdict(name, { mark: "failed", text: absence.text });
  else if (live) showVerdict(name, verdict(live, known.all));
  if (!live || document.hidden) return;

  document.body.classList.toggle("away", Boolean(absence));
  byId("main").hidden = false;
  const since = absence
    ? `Last answer ${duration((Date.now() - answeredAt) / 1000)} ago`
    : `Live at ${clock(answeredAt)} · Up ${duration(live.status.uptime_seconds)}`;
  update(byId("about"), `${since} · Thadam ${live.version}`);
  update(byId("notices"), ...noticeRows(currentNotices(live)));
  update(byId("topics"), ...topicsPanel(readings.topics, known, byId("filter").value, !absence));
  update(byId("quarantine"), ...quarantinePanel(readings.causes, live.status));
  showDiagram(live, !absence);
  showPlots(live);
}

update(byId("range"), ...RANGES.map(({ name }, value) => html("option", { value }, name)));
for (const type of ["resize", "input", "visibilitychange"]) addEventListener(type, show);
for (const type of ["pointerover", "pointerleave"]) byId("nodes").addEventListener(type, drawEdges);
for (const figure of [byId("rate"), byId("backlog")]) {
  const point = (/** @type {number | null} */ x) => {
    pointer = x;
    if (live) showPlots(live);
  };
  figure.onpointermove = (event) => point(event.clientX - figure.getBoundingClientRect().left);
  figure.onpointerleave = () => point(null);
}

repeat(async () => {
  const result = await ask("live");
  absence = result.absence;
  if (result.answer) takeIn(result.answer);
  if (live) record(live);
  show();
  return LIVE_EVERY;
});

// These start a reading. Their answers are left over from whenever a page was last open.
await Promise.all([ask("topics"), ask("causes"), new Promise((done) => setTimeout(done, 300))]);
repeat(async () => {
  if (absence) return LIVE_EVERY;
  readings.topics = (await ask("topics")).answer ?? aged(readings.topics);
  readings.causes = (await ask("causes")).answer ?? aged(readings.causes);
  if (readings.topics?.found) known.add(readings.topics.found);
  show();
  return readings.topics && readings.causes ? DISK_EVERY : LIVE_EVERY / 2;
});

/** @type {<T>(reading: Reading<T> | null) => Reading<T> | null} For one that was not renewed. */
function aged(reading) {
  return reading && { ...reading, age_seconds: reading.age_seconds + DISK_EVERY / 1000 };
}
