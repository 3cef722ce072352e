import { CircleAlert, LoaderCircle, type LucideIcon } from "lucide-react";
import { Component, type ReactNode } from "react";

export function Spinner(): ReactNode {
  return <LoaderCircle className="spin" />;
}

export function Loading(): ReactNode {
  return (
    <p className="loading" role="status">
      <Spinner /> Loading
    </p>
  );
}

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}): ReactNode {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Problem({ error, retry }: { error: Pick<Error, "message">; retry?(): unknown }): ReactNode {
  return (
    <div className="problem" role="alert">
      <CircleAlert />
      <p>{error.message}</p>
      {retry && (
        <button type="button" onClick={() => retry()}>
          Try again
        </button>
      )}
    </div>
  );
}

interface Fetched<T> {
  data: T | undefined;
  error: Error | null;
  refetch(): unknown;
}

/** What was loaded once stays while the server is away. */
export function Loaded<T>({ query, children }: { query: Fetched<T>; children(data: T): ReactNode }): ReactNode {
  if (query.data !== undefined) return children(query.data);
  return query.error ? <Problem error={query.error} retry={query.refetch} /> : <Loading />;
}

/** Keeps what cannot be drawn, such as an agent's endlessly nested list, from taking the page with it. */
export class Boundary extends Component<{ fallback: ReactNode; children: ReactNode }, { hasFailed: boolean }> {
  override state = { hasFailed: false };

  static getDerivedStateFromError(): { hasFailed: boolean } {
    return { hasFailed: true };
  }

  override render(): ReactNode {
    return this.state.hasFailed ? this.props.fallback : this.props.children;
  }
}
