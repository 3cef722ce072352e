import ipaddr from "ipaddr.js";

export type AddressClass = "public" | "loopback" | "link-local" | "private";

/** Ranges that lead to no machine of the user's. Some VPNs answer every lookup from the one for benchmarks. */
const HARMLESS = ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/15"].map(ipaddr.parseCIDR);

/** The address that a host is, or nothing if it is a name. */
export function addressIn(host: string): string | undefined {
  const bare = host.replace(/^\[|\]$/g, "");
  return ipaddr.IPv6.isValid(bare) || ipaddr.IPv4.isValidFourPartDecimal(bare) ? bare : undefined;
}

/** Whatever is not known to be public is private. An IPv6 address that wraps an IPv4 one counts as that. */
export function classOf(address: string): AddressClass {
  const parsed = ipaddr.process(address);
  const range = parsed.range();
  if (range === "rfc6052" && isWithin(address, "64:ff9b::/96"))
    return classOf(parsed.toByteArray().slice(-4).join("."));
  if (range === "loopback" || range === "unspecified") return "loopback";
  if (range === "linkLocal") return "link-local";
  if (parsed.kind() === "ipv6") return range === "unicast" && isWithin(address, "2000::/3") ? "public" : "private";
  return range === "unicast" || HARMLESS.some((block) => parsed.match(block)) ? "public" : "private";
}

/** The class of a host that needs no lookup to tell. */
export function evidentClass(host: string): AddressClass | undefined {
  const address = addressIn(host);
  return address ? classOf(address) : /(^|\.)localhost$/.test(host) ? "loopback" : undefined;
}

export function isWithin(address: string, block: string): boolean {
  if (!ipaddr.isValidCIDR(block)) return false;
  const [parsed, range] = [ipaddr.process(address), ipaddr.parseCIDR(block)];
  return parsed.kind() === range[0].kind() && parsed.match(range);
}
