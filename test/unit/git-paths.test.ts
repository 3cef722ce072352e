import { expect, test } from "vitest";
import { completesRepository, steersGit } from "../../src/sandbox/k8s/git-paths.ts";

const FILE = "f 644 1 1";
const exists = (path: string) => path === "/w/bare/HEAD";

test.each([
  ["/w/.git/config", FILE],
  ["/w/.GIT/Config", FILE],
  ["/w/.g\u200cit/config", FILE],
  ["/w/deep/er/.git/hooks/pre-commit", FILE],
  ["/w/.git/modules/refs/config", FILE],
  ["/w/.git/worktrees/one/commondir", FILE],
  ["/w/.git/worktrees/one/config.worktree", FILE],
  ["/w/.git/modules", "l ../planted"],
  ["/w/sub/.git", FILE],
  ["/w/sub/.git", "l ../planted"],
  ["/w/bare/config", FILE],
  ["/w/bare/hooks/update", FILE],
])("%s (%s) is not copied back", (path, stamp) => expect(steersGit(path, stamp, exists)).toBe(true));

test.each([
  ["/w/config", FILE],
  ["/w/src/hooks/use-it.ts", FILE],
  ["/w/.git", "d"],
  ["/w/.git/index", FILE],
  ["/w/.git/refs/heads/config", FILE],
  ["/w/.git/logs/refs/heads/hooks/new", FILE],
  ["/w/link", "l .git/config"],
])("%s (%s) is copied back", (path, stamp) => expect(steersGit(path, stamp, exists)).toBe(false));

test("a new HEAD is held back only beside a config that is already there", () => {
  const host = ["/w/planted/config", "/w/.git/config", "/w/.git/HEAD"];
  const heads = ["/w/planted/HEAD", "/w/.git/HEAD", "/w/new/HEAD"];
  expect(heads.map((path) => completesRepository(path, (other) => host.includes(other)))).toEqual([true, false, false]);
});
