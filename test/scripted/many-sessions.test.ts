import { expect, test } from "vitest";
import { STORES, useStores } from "../support/stores.ts";
import { type Json, World } from "../support/world.ts";

const stores = useStores();

test.each(STORES)(
  "on %s, a long list is cut only for a person, who is told, and old sessions are still found",
  async (kind) => {
    const world = new World();
    const store = await stores.fresh(kind, world);
    await world.scripted({}, store.settings).play('say("mine")', "--session", "here");
    await world.play("await ask()", "--session", "waits");
    await store.sql("update sessions set updated_at = 1 returning name");
    await store.sql("update sessions set workspace = '/far' where name = 'waits' returning name");
    await store.sql(`with recursive n(i) as (select 100 union all select i + 1 from n where i < 599) insert into sessions
    (name, key, workspace, selection, title, created_at, updated_at, last_seq, last_commit, epoch, held_until)
    select 's' || i || '_x', 'k' || i, '/far', selection, '"Étape ' || i || '"', i, i, 0, '', 0, 0
    from n, sessions where name = 'here' returning name`);
    const others = Array.from({ length: 500 }, (_, at) => `s${599 - at}_x`);
    const table = async (...flags: string[]) => {
      const { stdout, stderr } = await world.gangway("sessions", ...flags);
      return [
        stdout
          .trim()
          .split("\n")
          .slice(1)
          .map((line) => line.split(" ")[0]),
        stderr,
      ];
    };
    expect(await table()).toEqual([
      ["here", ...others.slice(0, 99), "waits"],
      "These are 101 of 502 sessions. To list them all, run: gangway sessions --all\n",
    ]);
    expect(await table("--all")).toEqual([["here", ...others, "waits"], ""]);
    const { events } = await world.gangway("sessions", "--json");
    expect(events.map(({ name }: Json) => name)).toEqual([...others, "waits", "here"]);

    const starts = ["s100", "éTAPE 100", "S100", "s1_0", "s10"];
    const codes = await Promise.all(starts.map(async (start) => (await world.gangway("log", start)).code));
    expect(codes).toEqual([0, 0, 2, 2, 2]);
    expect((await world.gangway("export")).stdout).toContain("mine");
  },
);
