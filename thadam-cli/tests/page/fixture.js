// The real binary between devices and a Mosquitto, and Chromium to look at its page.
// `in_chromium`, in ../operating/page.rs, sets the variables.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

/** @import { ChildProcess } from "node:child_process" */
/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

const PATIENCE = 60e3;
const [ADMIN, DEVICES, CLOUD] = (process.env.THADAM_TEST_PORTS ?? "").split(" ");
export const ADDRESS = `http://127.0.0.1:${ADMIN}/`;

export function launch() {
  /** @type {typeof import("playwright-core")} */
  const { chromium } = createRequire(import.meta.url)("playwright-core");
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"];
  return chromium.launch({ executablePath, args: [...args, "--disable-component-update"] });
}

/** @type {(what: string, holds: () => Promise<unknown>) => Promise<void>} */
export async function until(what, holds) {
  for (const began = Date.now(); !(await holds().catch(() => false)); await sleep(50)) {
    assert.ok(Date.now() - began < PATIENCE, `gave up waiting until ${what}`);
  }
}

/** @type {(page: Page, selector: string, text: string | RegExp) => Promise<void>} */
export function shows(page, selector, text) {
  return page.locator(selector).filter({ hasText: text }).first().waitFor();
}

/** @type {(id: string, dataset: string) => object} */
export function sink(id, dataset) {
  const url = `mqtt://127.0.0.1:${CLOUD}`;
  const config = { url, client_id: id, datasets: [dataset], topic: "out/{dataset}" };
  return { id, kind: "mqtt_publish", config };
}

/** @type {(type: number, ...parts: Buffer[]) => Buffer} An MQTT packet of less than 16 KiB. */
function packet(type, ...parts) {
  const body = Buffer.concat(parts);
  const length = body.length < 128 ? [body.length] : [(body.length % 128) + 128, body.length >> 7];
  return Buffer.concat([Buffer.from([type, ...length]), body]);
}

export class Fixture {
  folder = mkdtempSync(`${tmpdir()}/thadam-page-`);
  /** @type {{ datasets: object[], sinks: object[], [section: string]: unknown }} */
  config = {
    version: 1,
    pipeline: { name: "line-3", data_dir: "data" },
    admin: { listen: `127.0.0.1:${ADMIN}` },
    sources: [{ id: "fleet", kind: "mqtt_listen", config: { listen: `127.0.0.1:${DEVICES}` } }],
    datasets: [
      { id: "imu", match: { source: "fleet", topic: "robots/#" }, fields: [{ name: "n", type: "i32" }] },
      { id: "thinned", from: "imu", sample: { every: "1s" } },
    ],
    sinks: [sink("uplink", "imu"), sink("archive", "thinned")],
  };
  /** @type {Map<string, ChildProcess>} */
  #running = new Map();
  /** @type {import("node:net").Socket | undefined} */
  #device;
  /** @type {(() => unknown)[]} */
  #endings = [];
  /** @type {string[]} What no page may ever do. */
  #faults = [];

  /** @type {(name: string, text: string) => void} */
  write(name, text) {
    writeFileSync(`${this.folder}/${name}`, text);
  }

  startCloud() {
    this.#running.set("cloud", spawn("/usr/sbin/mosquitto", ["-p", `${CLOUD}`], { stdio: "ignore" }));
  }

  /** JSON is YAML too. */
  writeConfig() {
    this.write("thadam.yaml", JSON.stringify(this.config));
  }

  async startPipeline() {
    this.writeConfig();
    const args = ["run", "thadam.yaml", "--log-level", "error"];
    const binary = process.env.THADAM_TEST_BINARY ?? "thadam";
    this.#running.set("pipeline", spawn(binary, args, { cwd: this.folder, stdio: "inherit" }));
    await until("a device can connect", async () => {
      const device = connect(Number(DEVICES), "127.0.0.1").on("error", () => {});
      device.write(packet(0x10, Buffer.from("\0\x04MQTT\x04\x02\0\0\0\x01d")));
      await once(device, "data");
      return (this.#device = device);
    });
    await until("the admin port answers", () => fetch(`${ADDRESS}healthz`));
  }

  /** @type {(name: "pipeline" | "cloud", signal: NodeJS.Signals) => void} */
  signal(name, signal) {
    this.#running.get(name)?.kill(signal);
  }

  /** @param {string} name */
  async kill(name) {
    const child = this.#running.get(name);
    this.#running.delete(name);
    if (child?.kill("SIGKILL")) await once(child, "exit");
  }

  /** @type {(topic: string, payload?: object) => void} */
  send(topic, payload = { n: 1 }) {
    const name = Buffer.from(topic);
    const length = Buffer.from([name.length >> 8, name.length % 256]);
    this.#device?.write(packet(0x30, length, name, Buffer.from(JSON.stringify(payload))));
  }

  /** @param {string} topic Returns a function that silences it. */
  keepSending(topic) {
    const timer = setInterval(() => this.send(topic), 100);
    const stop = () => clearInterval(timer);
    this.#endings.push(stop);
    return stop;
  }

  /** @type {(browser: Browser, options?: BrowserContextOptions) => Promise<Page>} */
  async newPage(browser, options) {
    const page = await browser.newPage(options);
    this.#endings.push(() => page.close());
    page.setDefaultTimeout(PATIENCE);
    page.on("pageerror", (error) => this.#faults.push(`${error.stack}`));
    page.on("console", (it) => /Content Security|Trusted/.test(it.text()) && this.#faults.push(it.text()));
    page.on("request", (it) => it.url().includes(`127.0.0.1:${ADMIN}/`) || this.#faults.push(it.url()));
    return page;
  }

  async close() {
    for (const end of this.#endings) await end();
    this.#device?.destroy();
    for (const name of [...this.#running.keys()]) await this.kill(name);
    rmSync(this.folder, { recursive: true });
    assert.deepEqual(this.#faults, []);
  }
}
