// The page in Chromium. Each test also fails on an exception, or on a request to anywhere else.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { ADDRESS, Fixture, launch, shows, sink, until } from "./fixture.js";

/** @import { BrowserContextOptions, Page } from "playwright-core" */

const PHONE = { viewport: { width: 360, height: 740 } };
const browser = await launch();
after(() => browser.close());

/** @type {(name: string, run: (fixture: Fixture) => Promise<void>) => void} */
function withFixture(name, run) {
  test(name, async () => {
    const fixture = new Fixture();
    await run(fixture).finally(() => fixture.close());
  });
}

/** @type {(fixture: Fixture, options?: BrowserContextOptions) => Promise<Page>} */
async function open(fixture, options) {
  fixture.startCloud();
  await fixture.startPipeline();
  const page = await fixture.newPage(browser, options);
  await page.goto(ADDRESS);
  return page;
}

/** @param {Page} page */
async function assertFits(page) {
  const wider = await page.evaluate(() =>
    [...document.querySelectorAll("html, .scroll, .node")]
      .filter((it) => it.scrollWidth > it.clientWidth + 1)
      .map((it) => `${it.tagName}.${it.className}`),
  );
  assert.deepEqual(wider, []);
}

withFixture("it shows data flowing, a sensor falling silent, and a sink going down", async (fixture) => {
  const page = await open(fixture);
  fixture.keepSending("robots/r1/imu");
  const silence = fixture.keepSending("robots/r2/imu");
  await shows(page, "#verdict", "Data is flowing");
  await shows(page, "body", "No backlog");
  await shows(page, ".stage", /thinned.*running.*sample ← imu/);
  await shows(page, ".node", /uplink.*running.*[1-9][\d.]*\/s/);
  assert.equal(await page.locator("#edges path").count(), 5);

  await shows(page, "tr", /robots\/r2\/imu.*imu, thinned/);
  // Three seconds of messages make a habit.
  await shows(page, "tr:has-text('robots/r2/imu') td.wide", /^([3-9]\d|\d{3})$/);
  silence();
  await shows(page, "#verdict", "1 of 2 topics is silent");
  await shows(page, "tbody tr:first-child", /robots\/r2\/imu.*silent/);
  await shows(page, "#notices", "Silent robots/r2/imu");

  await fixture.kill("cloud");
  await shows(page, "#verdict", "Sink uplink is retrying");
  await shows(page, "#notices", "cannot connect");
  await shows(page, ".node", /uplink.*retrying.*\d waiting/);
  await shows(page, "#backlog", /[1-9]\d* waiting/);
  assert.match(await page.title(), /retrying.* · line-3/);
});

withFixture("it says when the pipeline hangs, is away, and has restarted in a new shape", async (fixture) => {
  const page = await open(fixture);
  fixture.keepSending("robots/r1/imu");
  await shows(page, "#verdict", "Data is flowing");
  await shows(page, "tr", "robots/r1/imu");

  fixture.signal("pipeline", "SIGSTOP");
  await shows(page, "#verdict", "Not answering");
  assert.doesNotMatch(await page.locator("main").innerText(), /running|\d\/s/);
  fixture.signal("pipeline", "SIGCONT");
  await shows(page, ".node", "running");
  assert.doesNotMatch(await page.locator("main").innerText(), /restart/i);

  await fixture.kill("pipeline");
  await shows(page, "#verdict", "Cannot be reached");
  fixture.config.sinks = [sink("uplink", "imu"), sink("added", "thinned")];
  await fixture.startPipeline();
  await shows(page, "#notices", "Restarted");
  await shows(page, ".node", /added.*running/);
  assert.equal(await page.locator(".node", { hasText: "archive" }).count(), 0);
});

withFixture("the diagram and the topics follow a reload, which is no restart", async (fixture) => {
  const page = await open(fixture);
  fixture.send("spBv1.0/plant/NCMD/gateway");
  await shows(page, "tr", /spBv1.0.*none/);

  const metrics = { id: "metrics", match: { source: "fleet", topic: "spBv1.0/#" }, decode: "sparkplug" };
  fixture.config.datasets.push(metrics);
  fixture.config.sinks.push(sink("added", "metrics"));
  fixture.writeConfig();
  fixture.signal("pipeline", "SIGHUP");
  await shows(page, ".node", /added.*running.*← metrics/);
  await shows(page, ".stage", /metrics.*running/);
  await shows(page, "tr", /spBv1.0.*metrics/);
  assert.equal(await page.locator("#edges path").count(), 8);
  assert.doesNotMatch(await page.locator("main").innerText(), /restart/i);
});

withFixture("hostile topics are only text, and no payload is shown", async (fixture) => {
  const page = await open(fixture, PHONE);
  const markup = `robots/<img src=x onerror="document.title='owned'"><script>alert(1)</script>`;
  const others = ["robots/\u202egpj.exe", `robots/${"W".repeat(5000)}`, "__proto__", "</p><h1>unmatched"];
  for (const topic of [markup, ...others]) fixture.send(topic, { n: "a-private-value" });

  await shows(page, "td", markup);
  for (const text of ["robots/\\u{202e}gpj.exe", "WWW…", "__proto__"]) await shows(page, "td", text);
  await shows(page, "#notices", "The last was on </p><h1>unmatched");
  await shows(page, ".cause", /field n is not a number6uplink, thinned/);
  assert.equal(await page.locator("main :is(img, script, h1)").count(), 0);
  assert.doesNotMatch(await page.content(), /private/);
  await assertFits(page);

  await page.getByLabel("Filter the topics").fill("PROTO");
  assert.deepEqual(await page.locator("td.topic").allInnerTexts(), ["__proto__"]);
});

withFixture("twenty sinks with long names fit a phone and a desktop, light and dark", async (fixture) => {
  const ids = Array.from({ length: 20 }, (_, index) => `${"to_the_far_warehouse_".repeat(2)}${index}`);
  fixture.config.sinks = ids.map((id, index) => sink(id, index % 2 ? "imu" : "thinned"));
  const page = await open(fixture, PHONE);
  for (const id of ids) await shows(page, ".node", `${id}running`);
  await assertFits(page);
  assert.deepEqual(await page.locator(".group > .about").allInnerTexts(), ["← thinned", "← imu"]);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.setViewportSize({ width: 1280, height: 800 });
  await assertFits(page);
});

withFixture("a browser gives the token as a password, and is told when it has changed", async (fixture) => {
  fixture.config.admin = { listen: new URL(ADDRESS).host, token_file: "token" };
  fixture.write("token", "first-secret");
  const page = await open(fixture, { httpCredentials: { username: "", password: "first-secret" } });
  await shows(page, ".node", "running");

  const kiosk = await fixture.newPage(browser);
  await kiosk.goto(ADDRESS.replace("//", "//kiosk:first-secret@"));
  await shows(kiosk, ".node", "running");

  fixture.write("token", "second-secret");
  await shows(page, "#verdict", "The token is refused");
});

withFixture("days of samples and of new topics take a bounded amount of memory", async (fixture) => {
  const page = await open(fixture);
  const sizes = await page.evaluate(async (folder) => {
    /** @type {typeof import("../../src/admin/page/history.js")} */
    const { History } = await import(`${folder}/history.js`);
    /** @type {typeof import("../../src/admin/page/topics.js")} */
    const { KnownTopics } = await import(`${folder}/topics.js`);
    const [history, known] = [new History(), new KnownTopics()];
    for (let time = 0; time < 3 * 86400e3; time += 10e3) history.add(time, null);
    for (let round = 1; round <= 30; round++) {
      const now = new Date(round * 3000).toISOString();
      const topic = { source: "s", count: 1, rate: 0, first_seen: now, last_seen: now, silent: false };
      const names = Array.from({ length: 500 }, (_, index) => `${round}/${index}`);
      const topics = names.map((name) => ({ ...topic, topic: name, datasets: [] }));
      known.add({ now, topics, coverage: { messages: 500, older: 1, unreadable: 0 }, on_other_topics: 0 });
    }
    return [...history.points.map((points) => points.length), known.all.length];
  }, "/page");
  assert.deepEqual(sizes, [30, 360, 360, 2000]);
});

withFixture("a slow sensor that no reading reaches any more is still called silent", async (fixture) => {
  fixture.startCloud();
  await fixture.startPipeline();
  const page = await fixture.newPage(browser);
  await page.clock.install();
  // Each reading is a minute after the last, and reaches back two. `slow` is last heard in minute 6.
  let minute = 0;
  const at = (/** @type {number} */ minute) => new Date(minute * 60e3).toISOString();
  await page.route("**/page/topics", (route) => {
    minute += 1;
    const common = { source: "fleet", count: 2, rate: 1, silent: false, datasets: [] };
    const topics = [{ ...common, topic: "busy", first_seen: at(minute - 2), last_seen: at(minute) }];
    if (minute <= 6) topics.push({ ...common, topic: "slow", first_seen: at(minute), last_seen: at(minute) });
    const coverage = { messages: 1000, older: 1000, unreadable: 0 };
    const found = { now: at(minute), topics, coverage, on_other_topics: 0 };
    return route.fulfill({ json: { age_seconds: 0, found, error: null } });
  });
  await page.goto(ADDRESS);
  await until("it is called silent", async () => {
    await page.clock.runFor(1000);
    return (await page.locator("tr", { hasText: /slow.*silent/ }).count()) === 1;
  });
  assert.ok(minute > 9, `already in minute ${minute}`);
  assert.equal(await page.locator("tr.warning").count(), 1);
});
