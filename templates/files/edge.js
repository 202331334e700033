const page = {{json .Page}};

export default {
  async fetch(request) {
    const cookies = (request.headers.get("Cookie") ?? "").split(/;\s*/);
    if (cookies.includes("{{.Operator.Cookie}}={{.Operator.Key}}") || new URL(request.url).pathname === "{{.Operator.Path}}{{.Operator.Key}}") {
      return fetch(request, { redirect: "manual" });
    }
    return new Response(request.method === "HEAD" ? null : page, {
      status: 503,
      headers: { "Content-Type": "text/html; charset=utf-8", "Cache-Control": "no-store", "Retry-After": "{{.RetryAfter}}" },
    });
  },
};
