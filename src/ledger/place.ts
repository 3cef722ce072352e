export function isPostgres(place: string): boolean {
  return /^postgres(ql)?:/.test(place);
}

/** Where a ledger is, without a password. */
export function describePlace(place: string): string {
  if (!isPostgres(place)) return place;
  // With an @ behind a ? or a #, there is no telling which part is the password.
  return /[?#].*@/s.test(place) ? "in PostgreSQL" : place.replace(/\/\/.*@/s, "//").replace(/[?#].*/s, "");
}
