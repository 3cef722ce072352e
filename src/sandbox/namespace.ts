import { type ChildProcessWithoutNullStreams, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, lstatSync, readFileSync, readlinkSync, realpathSync, statSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { promisify } from "node:util";
import which from "which";
import { messageOf, Refusal } from "../core/failure.ts";
import { textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import type { Mount } from "../core/selection.ts";
import { within } from "../core/waiting.ts";
import { emptyFile } from "./empty-file.ts";
import { firstProcessIn, ifStillWanted, openInfoFile } from "./first-process.ts";
import { receiveDoors, withDoors } from "./inner-listeners.ts";
import { readKernel } from "./limits/cgroup.ts";
import { reportLimits, startLimited, withRlimit } from "./limits/index.ts";
import { removeCgroups } from "./limits/own-cgroup.ts";
import { MARK_VARIABLE, reapMarked } from "./marked-tree.ts";
import { type ProcessInfo, pollUntil, processInfo, signal } from "./processes.ts";
import { surveyOf } from "./survey.ts";
import { exitOf, type Host, type SpawnRequest, type Tier, type Tree } from "./tier.ts";

const SYSTEM_FOLDERS = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store"];
/** Root owns these, so dropping its capabilities does not close them. */
const ROOT_SECRETS = ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];
/** What decides whether this process may make a user namespace. */
const KERNEL_SETTINGS = [
  "self/uid_map",
  "self/attr/current",
  "sys/kernel/random/boot_id",
  "sys/kernel/unprivileged_userns_clone",
  "sys/kernel/apparmor_restrict_unprivileged_userns",
  "sys/user/max_user_namespaces",
];
const WITHOUT_SANDBOX = "To run with no sandbox instead, pass --sandbox local.";

/** The tree dies with Gangway only with both a pid namespace and `--die-with-parent`. */
function systemArguments(): string[] {
  const folders = SYSTEM_FOLDERS.flatMap((path) => {
    const entry = lstatSync(path, { throwIfNoEntry: false });
    if (!entry) return [];
    return entry.isSymbolicLink() ? ["--symlink", readlinkSync(path), path] : ["--ro-bind", path, path];
  });
  const resolver = existsSync("/etc/resolv.conf") ? realpathSync("/etc/resolv.conf") : "/etc/resolv.conf";
  return [
    ...["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"],
    ...folders,
    ...(resolver.startsWith("/etc/") ? [] : ["--ro-bind", resolver, resolver]),
    // Without the second bind, root could write the host's sysctls.
    ...["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev", "--tmpfs", "/tmp"],
  ];
}

function mountArguments({ mounts: requested, session }: SpawnRequest): string[] {
  const rootSecrets = process.getuid?.() === 0 ? ROOT_SECRETS.filter((path) => existsSync(path)) : [];
  // Outer paths first, so that inner ones lie on top.
  const mounts = [...rootSecrets.map((path): Mount => ({ path })), ...requested].sort(
    (a, b) => a.path.length - b.path.length,
  );
  const emptied = mounts.filter(({ path, source, hides }) => !source && statSync(hides ?? path).isDirectory());
  return [
    ...mounts.flatMap((mount) => {
      if (emptied.includes(mount)) return ["--tmpfs", mount.path];
      return [mount.writable ? "--bind" : "--ro-bind", mount.source ?? emptyFile(session.folder), mount.path];
    }),
    ...[...emptied.map(({ path }) => path), "/"].flatMap((path) => (path === "/tmp" ? [] : ["--remount-ro", path])),
  ];
}

function findBubblewrap({ env }: Host): string {
  if (process.platform !== "linux") {
    throw new Refusal(`The namespace sandbox needs Linux, and this is ${process.platform}. ${WITHOUT_SANDBOX}`);
  }
  const found = which.sync("bwrap", { path: env.PATH, nothrow: true });
  if (found) return found;
  throw new Refusal(
    `The namespace sandbox needs bubblewrap, and bwrap is not on PATH. Its package has that name in dnf and pacman too. On Debian or Ubuntu, run: sudo apt install bubblewrap\n${WITHOUT_SANDBOX}`,
  );
}

function remedyFor(bwrap: string): string {
  const restriction = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
  if (existsSync(restriction) && readFileSync(restriction, "utf8").trim() === "1") {
    const profile = `abi <abi/4.0>, profile bwrap ${bwrap} flags=(unconfined) { userns, }`;
    return `AppArmor blocks its user namespaces, as on Ubuntu 24.04. Allow them: echo '${profile}' | sudo tee /etc/apparmor.d/bwrap && sudo systemctl reload apparmor`;
  }
  return "It must be allowed to make a user namespace: check sysctl user.max_user_namespaces and kernel.unprivileged_userns_clone, AppArmor, or the seccomp profile of the container that you are in.";
}

function conditions(host: Host): string {
  const bwrap = findBubblewrap(host);
  const { ino, ctimeMs } = statSync(bwrap);
  const settings = KERNEL_SETTINGS.map((path) => readKernel("/proc", path));
  const confinement = readKernel("/proc/self/status").match(/^(Uid|CapEff|NoNewPrivs|Seccomp\w*):.*$/gm);
  return JSON.stringify([bwrap, ino, ctimeMs, settings, confinement]);
}

async function check(host: Host): Promise<void> {
  const bwrap = findBubblewrap(host);
  try {
    await promisify(execFile)(bwrap, [...systemArguments(), "/bin/sh", "-c", ":"], {
      env: {},
      timeout: LIMITS.probeMs,
    });
  } catch (error) {
    const cause = textAt(error, "stderr")?.trim() || messageOf(error).split("\n")[0];
    throw new Refusal(`bubblewrap cannot start a sandbox here: ${cause}\n${remedyFor(bwrap)}\n${WITHOUT_SANDBOX}`);
  }
}

async function spawnSandboxed(request: SpawnRequest): Promise<Tree> {
  const { id, cwd, env, network, doors, host } = request;
  const dialing = request.takesCalls && network !== "open" ? await import("./inner-dialer.ts") : undefined;
  const limitedCommand = withRlimit(request.command, host);
  const command = dialing?.withDialer(limitedCommand) ?? limitedCommand;
  const variables = Object.entries({ ...env, TMPDIR: "/tmp" }).flatMap(([name, value]) =>
    value === undefined ? [] : ["--setenv", name, value],
  );
  const options = [...systemArguments(), ...mountArguments(request), ...variables, "--chdir", cwd, "--info-fd", "8"];
  if (network === "open") options.push("--share-net");
  const hasDoors = doors.length > 0;
  // A NUL would end one option and begin another.
  if (options.some((option) => option.includes("\0"))) throw new Refusal("A variable or path holds a NUL character.");
  const info = openInfoFile(request.session.folder, id);
  let init: ProcessInfo | undefined;
  const livingInit = (): number | undefined =>
    init && processInfo(init.pid)?.started === init.started ? init.pid : undefined;
  // Options go through a pipe, which keeps the variables out of the process list and away from bwrap itself.
  const { child, limited } = startLimited(
    request,
    [findBubblewrap(host), "--args", "3", "--", ...ifStillWanted(hasDoors ? withDoors(command, doors, 5) : command, 4)],
    ([program, ...args]) =>
      spawn(program, args, {
        cwd: "/",
        env: { [MARK_VARIABLE]: id },
        detached: true,
        stdio: [
          "pipe",
          "pipe",
          "pipe",
          "pipe",
          "pipe",
          hasDoors ? "ipc" : "ignore",
          ...(dialing ? (["pipe", "pipe"] as const) : (["ignore", "ignore"] as const)),
          info,
        ],
      }) as ChildProcessWithoutNullStreams,
    livingInit,
  );
  const ended = exitOf(child);
  void ended.then(receiveDoors(child, doors));
  const started = Promise.race([once(child.stdio[4] as Readable, "data").catch(() => {}), ended]).then(() => {
    init = firstProcessIn(info);
  });
  // It starts nothing before it has its options, so all that it starts is under the limits.
  const pipe = (child.stdio[3] as Writable).on("error", () => {});
  void limited.then(() => pipe.end(options.map((option) => `${option}\0`).join("")));
  let killedFor: string | undefined;
  const exited = ended.then(async (exit) =>
    killedFor ? { exitCode: null, ending: killedFor } : (await limited).explain(exit),
  );
  const kill = (): void => {
    const pid = livingInit();
    if (pid) signal(pid, "SIGKILL");
    child.kill("SIGKILL");
  };
  const [toDialer, fromDialer] = (child.stdio as unknown[]).slice(6) as [Writable?, Readable?];
  return {
    stdin: child.stdin,
    stdout: child.stdout,
    stderr: child.stderr,
    exited,
    survey: () => surveyOf(`/proc/${livingInit()}/root/proc`),
    dial: toDialer && fromDialer ? dialing?.dialerOn(toDialer, fromDialer) : undefined,
    async stop(exitGraceMs: number): Promise<void> {
      child.stdin.end();
      await within(exited, exitGraceMs);
      // The sandbox's first process leads the agent's group, and the kernel ends all the others with it.
      await within(started, LIMITS.killMs);
      const pid = livingInit();
      if (pid) {
        signal(-pid, "SIGTERM");
        await within(exited, LIMITS.terminateGraceMs);
      }
      kill();
      await pollUntil(() => !livingInit(), LIMITS.killMs);
      await within(exited, LIMITS.killMs);
      for (const pipe of [toDialer, fromDialer]) pipe?.destroy();
      await (await limited).release();
    },
    kill(ending: string): void {
      killedFor = ending;
      kill();
    },
  };
}

/** Linux namespaces, through bubblewrap. It dies with Gangway, so only a frozen Gangway leaves it to be reaped. */
export const namespace: Tier = {
  isolated: true,
  sharesLoopback: (network) => network === "open",
  check,
  conditions,
  spawn: spawnSandboxed,
  reap: (id) => reapMarked(id).then(() => removeCgroups(id)),
  limits: reportLimits,
};
