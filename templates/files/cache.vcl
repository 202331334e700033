vcl 4.1;

import std;

backend nginx {
    .path = "{{.NginxSocket}}";
    .connect_timeout = {{ms .Timeouts.Connect}};
    .first_byte_timeout = {{ms .Timeouts.Longest}};
    .between_bytes_timeout = {{ms .Timeouts.Longest}};
}

sub vcl_recv {
    if (req.method == "BAN" && local.socket == "admin") {
        if (std.ban("obj.http.Primetime-URL ~ " + req.http.{{.PurgeHeader}})) {
            return (synth(200));
        }
        return (synth(400, std.ban_error()));
    }
    # Varnish has just appended the balancer's address.
    set req.http.X-Forwarded-For = req.http.X-Real-IP;
    if (req.http.Upgrade ~ "(?i)websocket") {
        return (pipe);
    }
    if (!req.http.{{.CacheableHeader}}) {
        return (pass);
    }
    # The app sees nothing by which one visitor could choose what the others get.
    unset req.http.Cookie;
    unset req.http.Authorization;
    unset req.http.X-Original-URL;
    unset req.http.X-Rewrite-URL;
    unset req.http.X-HTTP-Method-Override;
    if (local.socket == "admin") { # warming, for which a stale copy is no answer
        set req.grace = 0s;
    }
    return (hash);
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
    if (beresp.status >= 500 && (bereq.is_bgfetch || local.socket == "admin")) {
        return (abandon);
    }
    set beresp.http.Primetime-URL = bereq.url;
    set beresp.ttl = {{ms .TTL}};
    set beresp.grace = {{ms .Stale}};
    if (bereq.http.{{.CacheableHeader}} == "{{.CookielessPage}}" && beresp.status == 200) {
        unset beresp.http.Set-Cookie;
    } else if (beresp.http.Cache-Control ~ "(?i)no-store") {
        set beresp.uncacheable = true;
    }
    if (bereq.http.{{.CacheableHeader}} == "{{.Asset}}") {
        # Only its name makes this an asset, so it must also say that it can be shared. nginx does, for a file.
        if (beresp.http.Cache-Control !~ "(?i)public" || beresp.http.Cache-Control ~ "(?i)private|no-cache|max-age=0") {
            set beresp.uncacheable = true;
        }
        set beresp.grace = 0s;
    }
    if (beresp.status != 200 || beresp.http.Set-Cookie || beresp.http.Vary ~ "\*" || std.integer(beresp.http.Content-Length, 0) > 8000000) {
        set beresp.uncacheable = true;
    }
    return (deliver);
}

sub vcl_backend_error {
    if (!bereq.uncacheable && (bereq.is_bgfetch || local.socket == "admin")) {
        return (abandon);
    }
    set beresp.status = 502;
    set beresp.ttl = 0s;
    return (deliver);
}

sub vcl_deliver {
    unset resp.http.Via;
    unset resp.http.Server;
    unset resp.http.X-Varnish;
    unset resp.http.Primetime-URL;
    unset resp.http.Primetime-Own-Vary;
    if (obj.uncacheable) {
        set resp.http.Primetime-Cache = "bypass";
        return (deliver);
    }
    set resp.http.Primetime-Cache = "miss";
    if (obj.hits > 0) {
        set resp.http.Primetime-Cache = "node";
    }
    # The balancer may keep it while it is fresh, unless it varies by something that is not in the balancer's key.
    std.collect(resp.http.Vary);
    if (!resp.http.Vary || resp.http.Vary ~ "(?i)^((accept-encoding|cookie|authorization)[, ]*)*$") {
        std.collect(resp.http.Cache-Control);
        set resp.http.Primetime-Own-Control = regsub(resp.http.Cache-Control, "^$", "no-cache");
        set resp.http.Primetime-Own-Vary = regsub(resp.http.Vary, "^$", "Accept-Encoding");
        set resp.http.Cache-Control = "s-maxage=1";
        if (obj.ttl > 1s) {
            set resp.http.Cache-Control = "s-maxage=" + std.integer(duration=obj.ttl);
        }
        unset resp.http.Vary;
        unset resp.http.Pragma;
        unset resp.http.Age;
        unset resp.http.Accept-Ranges; # the balancer serves none
    }
}
