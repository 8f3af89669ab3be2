// The topics that the page has seen. A reading covers only the newest messages, and a sensor that
// falls silent would drop out of it just when it matters. So the page remembers.

/** @import { Topic, Topics } from "./types.js" */

/**
 * Times are milliseconds by the pipeline's clock. `pauses` are the last few between two readings'
 * `last`.
 * @typedef {Topic & { last: number, pauses: number[] }} Known
 */

const FORGET_AFTER = 86400e3;

/** A topic takes one place, and another for each 256 characters. */
const PLACES = 2000;

export class KnownTopics {
  /** @type {Known[]} The silent ones first, and otherwise by name. */
  all = [];
  /** When the last reading began. */
  now = 0;
  /** The readings have missed no message since then. */
  #completeSince = Infinity;

  /** @param {Topics} reading */
  add({ now: began, topics, coverage, on_other_topics }) {
    const now = Date.parse(began);
    if (now === this.now) return;
    const oldest = Math.min(now, ...topics.map((it) => Date.parse(it.first_seen)));
    const since = on_other_topics || coverage.unreadable ? now : coverage.older ? oldest : -Infinity;
    this.#completeSince = since <= this.now ? Math.min(since, this.#completeSince) : since;
    this.now = now;

    const key = (/** @type {Topic} */ it) => `${it.source} ${it.topic}`;
    const absent = new Map(this.all.map((it) => [key(it), it]));
    const present = topics.map((topic) => {
      const [before, last] = [absent.get(key(topic)), Date.parse(topic.last_seen)];
      absent.delete(key(topic));
      if (!before) return { ...topic, last, pauses: [] };
      if (before.last === last) return { ...before, ...topic, silent: topic.silent || before.silent };
      return { ...topic, last, pauses: [...before.pauses.slice(-7), Math.abs(last - before.last)] };
    });
    const remembered = [...absent.values()]
      .filter((it) => Math.abs(now - it.last) < FORGET_AFTER)
      .map((it) => ({ ...it, count: 0, rate: 0 }))
      .sort((a, b) => Number(b.silent) - Number(a.silent) || b.last - a.last);

    let places = PLACES;
    const byName = new Intl.Collator("en", { numeric: true }).compare;
    this.all = [...present, ...remembered]
      .filter((it) => (places -= 1 + Math.floor(it.topic.length / 256)) >= 0)
      .map((it) => ({ ...it, silent: it.silent || this.#isOverdue(it) }))
      .sort((a, b) => Number(b.silent) - Number(a.silent) || byName(a.topic, b.topic));
  }

  /** @param {Known} topic One that is too slow for a single reading to show its habit. */
  #isOverdue({ last, pauses }) {
    const quiet = this.now - Math.max(last, this.#completeSince);
    return pauses.length >= 2 && quiet > Math.max(3 * Math.max(...pauses), 30e3);
  }
}
