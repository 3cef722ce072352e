import "@fontsource-variable/inter/wght.css";
import "@fontsource-variable/jetbrains-mono/wght.css";
import "react-diff-view/style/index.css";
import "./styles/index.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { credentials } from "./api/client.ts";
import { queries } from "./api/queries.ts";
import { followLink } from "./api/sign-in.ts";
import { App } from "./app.tsx";
import { applyTheme } from "./parts/theme.tsx";

applyTheme();
// What one token has seen is not for the next.
let { token } = credentials.get();
credentials.subscribe(() => {
  if (token !== credentials.get().token) queries.clear();
  ({ token } = credentials.get());
});
// A link that is pasted into an open console does not load the page again.
addEventListener("hashchange", followLink);
await followLink();

createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <App />
  </QueryClientProvider>,
);
