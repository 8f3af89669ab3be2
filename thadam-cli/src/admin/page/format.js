// Numbers and names as a person reads them.

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** At most three digits, as in `12.5K`. */
export const short = rounded.format;

/** @param {number} value Exact while it fits a narrow column. */
export function count(value) {
  return value < 1e6 ? exact.format(value) : short(value);
}

/** @type {(value: number, one: string, many?: string) => string} */
export function counted(value, one, many = `${one}s`) {
  return `${count(value)} ${value === 1 ? one : many}`;
}

/** @param {number} value */
export function rate(value, unit = "s") {
  return `${value > 0 && value < 9.95 ? value.toFixed(1) : count(value)}/${unit}`;
}

/** @param {number} seconds Gives the two largest units, such as `3h 12m`. */
export function duration(seconds) {
  const whole = (/** @type {number} */ unit) => Math.floor(Math.max(seconds, 0) / unit);
  if (seconds < 60) return `${whole(1)}s`;
  if (seconds < 3600) return `${whole(60)}m ${whole(1) % 60}s`;
  if (seconds < 86400) return `${whole(3600)}h ${whole(60) % 60}m`;
  return `${whole(86400)}d ${whole(3600) % 24}h`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 4);
  const number = size / 1024 ** power;
  return `${Number(number.toFixed(number < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} time In milliseconds since 1970. */
export function clock(time) {
  return new Date(time).toTimeString().slice(0, 8);
}

/**
 * Shortens text, and escapes what would be invisible or would reorder the text around it.
 * @param {string} text
 */
export function printable(text, most = 600) {
  const shortened = text.length > most ? `${text.slice(0, most)}…` : text;
  const escape = (/** @type {string} */ it) => `\\u{${it.codePointAt(0)?.toString(16)}}`;
  return shortened.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escape);
}
