// The pipeline in one sentence, and the notices that explain it.

import { html } from "./dom.js";
import { count, counted, duration, printable } from "./format.js";
import { groups } from "./lists.js";
import { icon, sentence } from "./marks.js";

/** @import { Mark } from "./marks.js" */
/** @import { Live, Plugin, Sink, Topic } from "./types.js" */
/** @typedef {{ mark: Mark, text: string }} Verdict */
/** @typedef {{ mark: Mark, subject: string, text: string }} Notice */

/** The worst first. */
const TROUBLES = /** @type {const} */ (["failed", "blocked", "retrying", "stopped"]);

/** A running sink whose oldest message is older than this is behind. */
const BEHIND_SECONDS = 60;

const NAMED_TOPICS = 4;

/** @param {{ topic: string }} topic */
function nameOf({ topic }) {
  return topic ? `\`${printable(topic, 60)}\`` : "(no topic)";
}

/** @param {Live} live */
function plugins({ status, stages }) {
  const role = (/** @type {Sink} */ sink) => (stages.includes(sink.id) ? "Stage" : "Sink");
  return [
    ...status.sources.map((plugin) => ({ plugin, subject: `Source ${plugin.id}` })),
    ...status.sinks.map((plugin) => ({ plugin, subject: `${role(plugin)} ${plugin.id}` })),
  ];
}

/** @param {Live} live The sinks without the stages, whose events do not leave the box. */
export function senders({ status, stages }) {
  return status.sinks.filter((sink) => !stages.includes(sink.id));
}

/** @param {Live} live */
function troubled(live) {
  return TROUBLES.flatMap((state) => plugins(live).filter((it) => it.plugin.state === state));
}

/** @param {Plugin} plugin */
function predicate({ state }) {
  return state === "failed" || state === "stopped" ? `has ${state}` : `is ${state}`;
}

/**
 * It has no figure that changes each second, since a screen reader speaks each change.
 * @param {Live} live
 * @param {Topic[]} topics
 * @returns {Verdict}
 */
export function verdict(live, topics) {
  const [first, ...others] = troubled(live);
  if (first) {
    const more = others.length ? `, and ${others.length} more ${are(others.length)} not running` : "";
    return { mark: first.plugin.state, text: `${first.subject} ${predicate(first.plugin)}${more}` };
  }
  const sinks = senders(live);
  const behind = sinks.find((sink) => (sink.oldest_seconds ?? 0) > BEHIND_SECONDS);
  if (behind) return { mark: "warning", text: `Sink ${behind.id} is behind` };
  const silent = topics.filter((topic) => topic.silent).length;
  if (silent) {
    const share = `${count(silent)} of ${counted(topics.length, "topic")}`;
    return { mark: "warning", text: `${share} ${are(silent)} silent` };
  }
  if (sinks.some((sink) => sink.rate > 0)) return { mark: "running", text: "Data is flowing" };
  if (live.status.sources.some((source) => source.rate > 0)) {
    return { mark: "note", text: "Capturing, but nothing was delivered lately" };
  }
  if (sinks.some((sink) => sink.waiting > 0)) {
    return { mark: "note", text: "Waiting for a destination to answer" };
  }
  return { mark: "note", text: "Ready, and no message has arrived lately" };
}

/** @param {number} number */
function are(number) {
  return number === 1 ? "is" : "are";
}

/** @param {Plugin & Partial<Sink>} plugin */
function losses(plugin) {
  const counts = Object.entries({
    "dropped from a full WAL": plugin.dropped,
    "damaged on disk": plugin.damaged,
    expired: plugin.expired,
    skipped: plugin.skipped,
    "possibly lost": plugin.possibly_lost,
    "dropped from a full quarantine": plugin.quarantine_dropped,
    "purged from quarantine": plugin.quarantine_purged,
    ...plugin.losses,
  });
  return counts.flatMap(([name, lost]) => (lost ? `${count(lost)} ${name.replaceAll("_", " ")}` : []));
}

/**
 * @param {Live} live
 * @param {Topic[]} topics
 * @returns {Notice[]}
 */
export function notices(live, topics) {
  const { disk, unmatched } = live.status;
  /** @type {Notice[]} */
  const all = [];
  for (const { plugin, subject } of troubled(live)) {
    const unexplained = plugin.state === "stopped" ? "Its input has ended." : "Connecting.";
    const error = plugin.state === "stopped" ? null : plugin.last_error;
    const unreadable = "unreadable" in plugin ? plugin.unreadable : null;
    const causes = new Set([error, plugin.trouble, unreadable].filter(Boolean));
    all.push({ mark: plugin.state, subject, text: [...causes].join("; ") || unexplained });
  }
  const silent = topics.filter((topic) => topic.silent);
  if (silent.length) {
    const names = silent.slice(0, NAMED_TOPICS).map(nameOf).join(", ");
    const more = silent.length > NAMED_TOPICS ? ` and ${count(silent.length - NAMED_TOPICS)} more` : "";
    all.push({ mark: "warning", subject: "Silent", text: names + more });
  }
  if (disk.seconds_left !== null && disk.seconds_left < 86400) {
    const text = `Full in ${duration(disk.seconds_left)}, at the present rate.`;
    all.push({ mark: "warning", subject: "WAL", text });
  }
  if (disk.quarantine_error) {
    all.push({ mark: "warning", subject: "Quarantine", text: disk.quarantine_error });
  }
  for (const { plugin, subject } of plugins(live)) {
    const lost = losses(plugin).join(", ");
    if (lost) all.push({ mark: "warning", subject, text: `Lost so far: ${lost}.` });
  }
  if (unmatched.count) {
    const topic = nameOf({ topic: unmatched.last_topic ?? "" });
    const text = `No sink takes ${counted(unmatched.count, "message")}. The last was on ${topic}`;
    all.push({ mark: "note", subject: "Unmatched", text });
  }
  return all;
}

/** @param {Notice[]} all Those with the same text, as when one link fails many sinks, share a row. */
export function noticeRows(all) {
  const shared = [...groups(all, ({ text }) => text).values()];
  return shared.map(([{ mark, subject, text }, ...others]) => {
    const who = html("b", {}, others.length ? `${subject} and ${others.length} more` : subject);
    return html("li", { class: mark }, icon(mark), html("p", {}, who, " ", ...sentence(text)));
  });
}
