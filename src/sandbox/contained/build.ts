import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Refusal } from "../../core/failure.ts";
import { LIMITS } from "../../core/limits.ts";
import { type BuildRequest, exitOf, IMAGE_AGENTS } from "../tier.ts";
import { Tool, tailOf } from "./tool.ts";

/** Copies installs onto a base. It runs nothing in the image, so it needs no network unless the base must be pulled. */
export async function buildWith(
  engine: Tool,
  { base, tag, installs, folder, signal, progress }: BuildRequest,
): Promise<void> {
  if (process.platform !== "linux") {
    throw new Refusal(
      `The agents installed here are built for ${process.platform}, and an image needs Linux's. Build it on Linux, or install them with npm in a Dockerfile and name that image under [container].`,
    );
  }
  const scratch = mkdtempSync(join(tmpdir(), "gangway-image-"));
  const copies = installs.map((name) => `COPY ${JSON.stringify([name, `${IMAGE_AGENTS}/${name}`])}\n`);
  writeFileSync(join(scratch, "Dockerfile"), `FROM ${base}\n${copies.join("")}`);
  // An install is for its owner's eyes, and in the image any user must be able to run it.
  const archive = ["-c", "--mode=a+rX", "-C", scratch, "Dockerfile", "-C", folder, ...installs];
  const tar = new Tool("tar", { PATH: engine.env.PATH }).start(archive);
  const [packed, complaint] = [exitOf(tar), tailOf(tar.stderr, LIMITS.errorTextChars)];
  try {
    progress(`Copying ${installs.join(", ")} onto ${base}`);
    await engine.run(["build", "--quiet", "--force-rm", "--tag", tag, "-"], {
      input: tar.stdout,
      limitMs: LIMITS.installMs,
      signal,
    });
    tar.stdout.resume();
    if ((await packed).exitCode !== 0) throw new Refusal(`${tag} is incomplete: ${complaint()}`);
  } finally {
    tar.kill("SIGKILL");
    tar.stdout.destroy();
    rmSync(scratch, { recursive: true, force: true });
  }
}
