import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launch } from "./browser.mjs";

/** Gives a way to open pages. A page fails its test if it throws, breaks the policy or asks another origin. */
export function useBrowser() {
  let browser = null;
  beforeAll(async () => {
    browser = await launch();
  });
  afterAll(() => browser?.close());
  return async (link, options = {}) => {
    const context = await browser.newContext({
      viewport: { width: 1280, height: 900 },
      ...options,
    });
    const page = await context.newPage();
    page.setDefaultTimeout(20_000);
    const faults = [];
    page.on("pageerror", ({ message }) => faults.push(message));
    page.on(
      "console",
      (line) => /Content Security Policy/i.test(line.text()) && faults.push(line.text()),
    );
    page.on(
      "request",
      (request) => request.url().startsWith(new URL(link).origin) || faults.push(request.url()),
    );
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(link);
    return Object.assign(page, {
      press: (name, role = "button") => page.getByRole(role, { name, exact: true }).first().click(),
      see: (text) => page.getByText(text).first().waitFor(),
      go: (section) => page.getByRole("navigation").getByRole("link", { name: section }).click(),
    });
  };
}
