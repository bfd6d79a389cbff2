// Requests to the server. Each failure becomes a message that gives the next step.

const HEALTH_INTERVAL_MS = 10_000;
const HEALTH_TIMEOUT_MS = 25_000; // above the server's own 20 s
const UNREACHABLE =
  "The server cannot be reached. Check that tfx serve is running, then try again.";
const UNRESPONSIVE = "The server has stopped responding. Restart tfx serve, then try again.";

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

function describeFailure(status, serverMessage, apiKey) {
  if (status === 401) {
    return apiKey
      ? "The server rejected this API key. Correct it, then try again."
      : "This server needs an API key. Enter it, then try again.";
  }
  if (status === 413) {
    return "This is too large for the server. Split it, or start tfx serve with a higher --max-body-mb.";
  }
  if (status === 429) return "The server is busy. Try again in a few seconds.";
  if (typeof serverMessage === "string") return `The request failed: ${serverMessage}`;
  return `The response (HTTP ${status}) came from a proxy, not from triplefx. Check that tfx serve is running behind it, then try again.`;
}

/** Return the parsed response. Throws a RequestError, or the reason of an aborted `signal`. */
export async function fetchJson(path, { apiKey = "", body, signal } = {}) {
  // A header holds bytes, and the server compares them with the key's UTF-8.
  const token = String.fromCharCode(...new TextEncoder().encode(apiKey));
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response, content;
  try {
    response = await fetch(path, {
      method: body === undefined ? "GET" : "POST",
      headers,
      body,
      signal,
    });
    content = JSON.parse(await response.text());
  } catch (error) {
    signal?.throwIfAborted();
    if (!(error instanceof SyntaxError)) throw new RequestError(UNREACHABLE);
  }
  if (response.ok && content) return content;
  throw new RequestError(describeFailure(response.status, content?.error, apiKey), response.status);
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Abort `controller` if the server fails a health check. A fixed timeout would end long jobs. */
export async function monitorHealth(controller) {
  const { signal } = controller;
  for (await sleep(HEALTH_INTERVAL_MS); !signal.aborted; await sleep(HEALTH_INTERVAL_MS)) {
    const health = fetchJson("health", { signal }).catch(() => null);
    if (!(await Promise.race([health, sleep(HEALTH_TIMEOUT_MS)]))) {
      controller.abort(new RequestError(UNRESPONSIVE));
    }
  }
}
