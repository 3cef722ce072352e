import { expect, test } from "vitest";
import { WayOut } from "../../src/broker/way-out.ts";
import { classOf, evidentClass } from "../../src/core/addresses.ts";
import { exactTarget, isHostPattern, judgeHost, matchesHost } from "../../src/core/hosts.ts";

const target = (text: string) => exactTarget(text) ?? expect.fail(`${text} is no target`);

test.each([
  ["loopback", "127.0.0.1 127.255.0.9 0.0.0.0 0.1.2.3 ::1 :: ::ffff:127.0.0.1 ::ffff:7f00:1 64:ff9b::7f00:1"],
  ["link-local", "169.254.169.254 fe80::1 ::ffff:a9fe:a9fe"],
  ["private", "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 100.100.100.200 192.0.0.192 224.0.0.1"],
  ["private", "240.0.0.1 255.255.255.255 fd00:ec2::254 fec0::1 ff02::1 2002:a00:1:: 2001::1 ::a00:1 64:ff9b:1::1"],
  ["public", "172.32.0.1 203.0.113.7 198.18.0.1 11.0.0.1 2600::1 ::ffff:203.0.113.7 64:ff9b::b00:1"],
])("these are %s: %s", (expected, addresses) => {
  for (const address of addresses.split(" ")) expect(classOf(address), address).toBe(expected);
});

test.each([
  "2130706433",
  "0x7f.1",
  "0177.0.0.1",
  "127.1",
  "[::ffff:127.0.0.1]",
  "LocalHost.",
  "a.localhost",
  "ⓛocalhost",
])("%s is seen to be loopback with no lookup", (host) =>
  expect(evidentClass(target(`${host}:80`).host)).toBe("loopback"),
);

test.each([
  ["example.test", "EXAMPLE.test.:443", true],
  ["example.test", "example.test:22", false],
  ["example.test", "a.example.test:443", false],
  ["*.example.test", "a.b.example.test:80", true],
  ["*.example.test", "example.test:80", false],
  ["*.example.test", "badexample.test:80", false],
  ["example.test:22", "example.test:22", true],
  ["example.test:22", "example.test:443", false],
  ["bücher.test", "xn--bcher-kva.test:443", true],
  ["*", "any.test:443", true],
])("%s against %s is %s", (pattern, host, expected) => expect(matchesHost(pattern, target(host))).toBe(expected));

test.each([
  "",
  "https://a.test",
  "a.test/path",
  "a b",
  "me@a.test",
  "a.test:0",
  "a.test:70000",
  "a*.test",
  "::1",
  "a..test",
])("%j is no host", (pattern) => expect(isHostPattern(pattern)).toBe(false));

test("the strictest host rule wins, and one that restricts holds on every port", () => {
  const rules = [
    { action: "allow", host: "*.a.test" },
    { action: "deny", host: "x.a.test" },
  ] as const;
  const actions = ["x.a.test:443", "x.a.test:22", "y.a.test:443", "y.a.test:22"].map(
    (one) => judgeHost(rules, target(one)).action,
  );
  expect(actions).toEqual(["deny", "deny", "allow", undefined]);
});

test.each([
  ["a.test:443", "", true],
  ["127.0.0.1:443", "", false],
  ["a.test:443", "*", false],
  ["a.test:443", "b.test, A.test", false],
  ["x.a.test:443", ".a.test", false],
  ["xa.test:443", "a.test", true],
  ["a.test:443", "a.test:8443", true],
  ["10.1.2.3:443", "10.0.0.0/8", false],
])("%s with NO_PROXY=%j is proxied: %s", (host, NO_PROXY, expected) => {
  const proxy = new WayOut({ HTTPS_PROXY: "proxy.test:3128", NO_PROXY }).proxyFor(target(host), "https");
  expect(proxy?.host).toBe(expected ? "proxy.test:3128" : undefined);
});
