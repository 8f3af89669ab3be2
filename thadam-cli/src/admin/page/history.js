// What the plots show: a day of samples, in a fixed amount of memory.

/** @typedef {{ captured: number, delivered: number, waiting: number }} Sample */

/**
 * The mean rates and the highest backlog of one step. `missed` if the pipeline failed to answer in it.
 * @typedef {Sample & { time: number, samples: number, missed: boolean }} Point
 */

/** In milliseconds. */
export const RANGES = [
  { name: "5 minutes", span: 300e3, step: 1e3 },
  { name: "1 hour", span: 3600e3, step: 10e3 },
  { name: "24 hours", span: 86400e3, step: 240e3 },
];

export class History {
  /** @type {Point[][]} For each of the ranges, oldest first. */
  points = RANGES.map(() => []);

  /**
   * @param {number} now
   * @param {Sample | null} sample Null if the pipeline did not answer.
   */
  add(now, sample) {
    this.points = RANGES.map(({ span, step }, range) => {
      const time = now - (now % step);
      // Points are in the future after the clock was set back.
      const kept = (this.points[range] ?? []).filter((it) => it.time > time - span && it.time <= time);
      let point = kept.at(-1);
      if (point?.time !== time) {
        point = { time, samples: 0, missed: false, captured: 0, delivered: 0, waiting: 0 };
        kept.push(point);
      }
      if (sample) {
        point.samples += 1;
        point.captured += (sample.captured - point.captured) / point.samples;
        point.delivered += (sample.delivered - point.delivered) / point.samples;
        point.waiting = Math.max(point.waiting, sample.waiting);
      } else {
        point.missed = true;
      }
      return kept;
    });
  }
}
