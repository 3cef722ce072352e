import { average } from "./average.mjs";

const got = average([2, 4, 6]);
console.log(got === 4 ? "pass: the average of 2, 4 and 6 is 4" : `FAIL: the average of 2, 4 and 6 is 4, not ${got}`);
process.exitCode = got === 4 ? 0 : 1;
