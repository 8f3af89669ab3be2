// The panels that are read from the disk: the topics, and quarantine by cause.

import { html } from "./dom.js";
import { bytes, clock, count, counted, duration, printable, rate } from "./format.js";
import { groups, sum } from "./lists.js";
import { badge, bar, sentence } from "./marks.js";

/** @import { Known, KnownTopics } from "./topics.js" */
/** @import { Causes, Reading, Status, Topics } from "./types.js" */

const MOST_ROWS = 100;
const NAMED_SINKS = 3;

/** An older reading says how old it is. */
const FRESH_SECONDS = 15;

/** @type {(label: string, content: Element) => Element} */
function scrolling(label, content) {
  return html("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, content);
}

/** @param {string} text */
function empty(text) {
  return html("p", { class: "empty" }, text);
}

/** @type {(reading: Reading<unknown> | null, ...notes: (string | false | null | undefined)[]) => Element} */
function aside(reading, ...notes) {
  const age = reading && reading.age_seconds > FRESH_SECONDS && `As of ${duration(reading.age_seconds)} ago.`;
  const error = reading?.error && `Cannot be read: ${reading.error}`;
  return html("p", { class: "aside" }, printable([...notes, age, error].filter(Boolean).join(" ")));
}

/** @param {number} perSecond In a unit in which a slow sensor's rate is not zero. */
function pace(perSecond) {
  if (perSecond === 0) return "–";
  if (perSecond >= 0.5) return rate(perSecond);
  return perSecond >= 0.5 / 60 ? rate(perSecond * 60, "min") : rate(perSecond * 3600, "h");
}

/** @type {(topic: Known, now: number | null, withSource: boolean) => Element} */
function topicRow({ topic, source, silent, last, datasets, ...figures }, now, withSource) {
  const name = html("bdi", {}, printable(topic, 120) || "(no topic)");
  const quiet = now === null ? null : (now - last) / 1000;
  return html(
    "tr",
    { class: silent && "warning" },
    html("td", { class: "topic" }, name),
    withSource && html("td", { class: "wide names" }, source),
    html("td", { class: "wide names" }, printable(datasets.join(", "), 60) || "none"),
    html("td", { class: "wide" }, figures.count ? count(figures.count) : "–"),
    html("td", {}, silent ? badge("warning", "silent") : pace(now === null ? 0 : figures.rate)),
    html("td", {}, quiet === null ? clock(last) : quiet < 2 ? "now" : `${duration(quiet)} ago`),
  );
}

/**
 * @param {Reading<Topics> | null} reading
 * @param {KnownTopics} known
 * @param {string} filter
 * @param {boolean} isCurrent
 */
export function topicsPanel(reading, known, filter, isCurrent) {
  if (!reading) return [empty("Reading the WAL…")];
  const matching = known.all.filter(({ topic }) => topic.toLowerCase().includes(filter.toLowerCase()));
  const withSource = new Set(known.all.map(({ source }) => source)).size > 1;
  const now = isCurrent ? known.now : null;
  const rows = matching.slice(0, MOST_ROWS).map((topic) => topicRow(topic, now, withSource));
  const names = { ...(withSource && { Source: "wide names" }), Datasets: "wide names" };
  const columns = { Topic: "", ...names, Count: "wide", Rate: "", "Last seen": "" };
  const heads = Object.entries(columns).map(([name, it]) => html("th", { class: it, scope: "col" }, name));
  const table = html("table", {}, html("thead", {}, html("tr", {}, ...heads)), html("tbody", {}, ...rows));
  const { coverage, on_other_topics: others } = reading.found ?? {};
  const none = known.all.length ? "No topic matches the filter." : "No topic has been seen yet.";
  return [
    rows.length ? scrolling("Topics", table) : empty(none),
    aside(
      reading,
      matching.length > MOST_ROWS && `${MOST_ROWS} of ${count(matching.length)} topics are shown.`,
      !!coverage?.messages && `Counts and rates are of the newest ${counted(coverage.messages, "message")}.`,
      !!others && `Left out: ${counted(others, "message")} on further topics.`,
      !!coverage?.unreadable && `${counted(coverage.unreadable, "message")} cannot be read.`,
    ),
  ];
}

/** @type {(reading: Reading<Causes[]> | null, status: Status) => Element[]} */
export function quarantinePanel(reading, { sinks, removed_sinks, disk }) {
  const entries = sum([...sinks, ...removed_sinks], (sink) => sink.quarantined);
  if (!entries) return [empty(disk.quarantine_error ? "It cannot be read." : "Nothing is in quarantine.")];
  const found = reading?.found ?? [];
  const causes = [...groups(found.flatMap((sink) => sink.causes), ({ cause }) => cause)]
    .map(([cause, sinks]) => ({ cause, sinks, entries: sum(sinks, (it) => it.entries) }))
    .sort((a, b) => b.entries - a.entries);
  const rows = causes.slice(0, MOST_ROWS).map(({ cause, sinks, entries }) => {
    const names = sinks.slice(0, NAMED_SINKS).map(({ sink }) => sink).join(", ");
    const more = sinks.length > NAMED_SINKS ? ` and ${sinks.length - NAMED_SINKS} more` : "";
    const retrying = sum(sinks, (it) => it.retrying);
    return html(
      "li",
      { class: "cause" },
      html("p", {}, ...sentence(cause)),
      html("b", {}, count(entries)),
      html("p", { class: "about" }, names, more, retrying > 0 && ` · ${count(retrying)} to retry`),
      bar(causes[0]?.entries ?? 1, { share: entries }),
    );
  });
  const read = sum(causes, (cause) => cause.entries);
  const room = `${bytes(disk.quarantine_bytes)} of ${bytes(disk.quarantine_max_bytes)}`;
  const notes = aside(
    reading,
    `${counted(entries, "entry", "entries")}, in ${room}.`,
    found.some((sink) => sink.is_cut_short) && `The causes are those of the oldest ${count(read)}.`,
    causes.length > MOST_ROWS && `${MOST_ROWS} of ${count(causes.length)} causes are shown.`,
    found.find((sink) => sink.unread.error)?.unread.error,
  );
  notes.append(" To see them: ", html("code", {}, "thadam quarantine list"));
  return [rows.length ? scrolling("Causes", html("ul", {}, ...rows)) : empty("Reading quarantine…"), notes];
}
