// What the admin port sends. Only the type checker reads this file.

/**
 * @typedef {object} Live `/page/live`
 * @property {string} run Changes at a restart.
 * @property {string} version
 * @property {string[]} stages The ids of those among the sinks that are stages.
 * @property {Status} status
 */

/**
 * @typedef {object} Status
 * @property {string} name
 * @property {number} uptime_seconds
 * @property {Plugin[]} sources
 * @property {Sink[]} sinks
 * @property {{ id: string, quarantined: number }[]} removed_sinks
 * @property {Disk} disk
 * @property {{ count: number, last_topic: string | null }} unmatched
 */

/**
 * @typedef {object} Plugin
 * @property {string} id
 * @property {string} kind
 * @property {"running" | "retrying" | "blocked" | "failed" | "stopped"} state
 * @property {number} rate
 * @property {string | null} last_error
 * @property {string} [trouble]
 * @property {Record<string, number>} [losses]
 */

/**
 * @typedef {"waiting" | "quarantined" | "dropped" | "damaged" | "expired" | "skipped"
 *   | "possibly_lost" | "quarantine_dropped" | "quarantine_purged"} SinkCount
 * @typedef {Plugin & Record<SinkCount, number> & {
 *   datasets: Dataset[], counting: boolean, unreadable: string | null, oldest_seconds: number | null
 * }} Sink
 * @typedef {{ id: string, source: string | null, topic: string | null }} Dataset
 */

/**
 * @typedef {object} Disk
 * @property {number} wal_bytes
 * @property {number} wal_owed_bytes
 * @property {number} wal_max_bytes
 * @property {number | null} seconds_left
 * @property {number} quarantine_bytes
 * @property {number} quarantine_max_bytes
 * @property {string | null} quarantine_error
 */

/**
 * What was last read from the disk.
 * @template T
 * @typedef {{ age_seconds: number, found: T | null, error: string | null }} Reading
 */

/**
 * @typedef {object} Topics In `/page/topics`.
 * @property {string} now
 * @property {Topic[]} topics
 * @property {{ messages: number, older: number, unreadable: number }} coverage
 * @property {number} on_other_topics
 */

/**
 * @typedef {object} Topic
 * @property {string} topic
 * @property {string} source
 * @property {number} count
 * @property {number} rate
 * @property {string} first_seen
 * @property {string} last_seen
 * @property {boolean} silent
 * @property {string[]} datasets
 */

/**
 * @typedef {object} Causes In `/page/causes`, one for each sink.
 * @property {{ sink: string, cause: string, entries: number, retrying: number }[]} causes
 * @property {boolean} is_cut_short
 * @property {{ error: string | null }} unread
 */

export {};
