// The program that a `local` launch's watchdog becomes when Gangway has died.
import { reapMarked } from "./marked-tree.ts";

const id = process.argv[2];
if (id) await reapMarked(id);
