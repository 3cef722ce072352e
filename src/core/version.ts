declare const GANGWAY_VERSION: string | undefined;

/** The build fills this in from package.json. */
export const VERSION: string = typeof GANGWAY_VERSION === "string" ? GANGWAY_VERSION : "0.0.0";
