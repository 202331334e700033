vcl 4.1;

backend nginx {
    .path = "{{.NginxSocket}}";
    .connect_timeout = {{ms .Timeouts.Connect}};
    .first_byte_timeout = {{ms .Timeouts.Longest}};
    .between_bytes_timeout = {{ms .Timeouts.Longest}};
}

sub vcl_recv {
    if (req.method == "BAN" && local.socket == "admin") {
        ban("obj.status != 0");
        return (synth(200));
    }
    # Varnish has just appended the balancer's address.
    set req.http.X-Forwarded-For = req.http.X-Real-IP;
    if (req.http.Upgrade ~ "(?i)websocket") {
        return (pipe);
    }
{{- if .Pages}}
    if (req.url ~ "{{.Pages}}" && (req.method == "GET" || req.method == "HEAD") && !req.http.Authorization &&
        (!req.http.Cookie || req.http.Cookie ~ "^(\s*({{.AnalyticsCookies}})=[^;]*(;|$))*$")) {
        unset req.http.Cookie;
        return (hash);
    }
{{- end}}
    return (pass);
}

sub vcl_pipe {
    set bereq.http.Upgrade = req.http.Upgrade;
    set bereq.http.Connection = req.http.Connection;
}

sub vcl_hash {
    hash_data(req.http.X-Forwarded-Proto);
}

sub vcl_backend_response {
    if (bereq.uncacheable) {
        return (deliver);
    }
    if (beresp.status >= 500 && bereq.is_bgfetch) {
        return (abandon);
    }
    set beresp.ttl = {{ms .TTL}};
    set beresp.grace = 1m;
    if (beresp.status != 200 || beresp.http.Set-Cookie || beresp.http.Cache-Control ~ "(?i)no-store" || beresp.http.Vary == "*") {
        set beresp.uncacheable = true;
    }
    return (deliver);
}

sub vcl_backend_error {
    set beresp.status = 502;
    set beresp.ttl = 0s;
    return (deliver);
}

sub vcl_deliver {
    unset resp.http.Via;
}
