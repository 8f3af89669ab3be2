// Asks the admin port, and says in what way it failed to answer.

/** @typedef {{ text: string, advice: string }} Absence */

const ANSWER_WITHIN = 4000;

/** @type {Record<string, Absence>} */
const REFUSALS = {
  401: { text: "The token is refused", advice: "Load the page again, and give the new token." },
  503: { text: "The admin port is shut", advice: "Its token file cannot be used: see the log." },
};
const HUNG = { text: "Not answering", advice: "The pipeline hangs, or the link to it is slow or down." };
const AWAY = { text: "Cannot be reached", advice: "The pipeline has stopped, or the link to it is down." };

/**
 * @template T
 * @param {string} name
 * @returns {Promise<{ answer: T, absence?: undefined } | { answer?: undefined, absence: Absence }>}
 */
export async function ask(name) {
  // Relative, for a proxy that adds a prefix; and without a login in the address, which fetch refuses.
  const address = new URL(`page/${name}`, location.origin + location.pathname);
  const signal = AbortSignal.timeout(ANSWER_WITHIN);
  try {
    const response = await fetch(address, { signal });
    if (response.ok) return { answer: await response.json() };
    const other = { ...AWAY, advice: `Its address answers with the status ${response.status}.` };
    return { absence: REFUSALS[response.status] ?? other };
  } catch {
    return { absence: signal.aborted ? HUNG : AWAY };
  }
}

/**
 * Does `work` for ever, one round at a time. It returns how many milliseconds to pause.
 * @param {() => Promise<number>} work
 */
export async function repeat(work) {
  let pause = ANSWER_WITHIN;
  try {
    pause = await work();
  } finally {
    setTimeout(() => repeat(work), pause);
  }
}
