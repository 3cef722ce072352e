import { chromium } from "playwright-core";
import which from "which";

/** The `chromium` on the PATH, with none of its own calls to the network. */
export async function launchChromium() {
  return chromium.launch({
    executablePath: await which("chromium"),
    env: { PATH: process.env.PATH, HOME: process.env.HOME, LANG: "C.UTF-8" },
    args: ["--disable-gpu", "--disable-quic", "--disable-sync"],
  });
}
