package cloudtest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"
	"github.com/getkin/kin-openapi/openapi3"
	"golang.org/x/crypto/ssh"

	"github.com/primetime-cli/primetime/internal/spectest"
)

type digitalOcean struct {
	rest
	calls map[string][]time.Time
}

var dropletSizes = []size{{"s-1vcpu-1gb", 1, 1, 25, 0.00893}, {"s-2vcpu-2gb", 2, 2, 60, 0.02679}, {"s-2vcpu-4gb", 2, 4, 80, 0.03571}}

func uuid(id int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", id) }

func (*digitalOcean) env(url string) []string {
	return []string{"DIGITALOCEAN_API_URL=" + url, "DIGITALOCEAN_TOKEN=" + Token}
}

func (d *digitalOcean) check(api http.Handler) http.Handler {
	return spectest.OpenAPI{
		File: "digitalocean.openapi.json", Base: "/", Responses: true,
		Undescribed: func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/v2/projects") },
		Mend: func(components *openapi3.Components) {
			status := components.Schemas["droplet"].Value.Properties["status"].Value // YAML has read off as false
			status.Enum = append(status.Enum, "off")
		},
	}.Check(d.t, api)
}

func (d *digitalOcean) allow(header http.Header, r *http.Request) bool {
	within := func(name string, limit int, length time.Duration) bool {
		d.calls[name] = slices.DeleteFunc(d.calls[name], func(at time.Time) bool { return time.Since(at) > length })
		if len(d.calls[name]) >= limit {
			if name != "hour" {
				header.Set("Retry-After", fmt.Sprint(int(time.Until(d.calls[name][0].Add(length)).Seconds())+1))
			}
			return false
		}
		d.calls[name] = append(d.calls[name], time.Now())
		return true
	}
	call := r.Method + " " + r.URL.Path
	own, limited := map[string]int{"GET /v2/account/keys": 10, "POST /v2/reserved_ips": 12}[call]
	allowed := (!limited || within(call, own, time.Minute)) && within("minute", 250, time.Minute) && within("hour", 5000, time.Hour)
	header.Set("RateLimit-Limit", "5000")
	header.Set("RateLimit-Remaining", strconv.Itoa(5000-len(d.calls["hour"])))
	header.Set("RateLimit-Reset", fmt.Sprint(time.Now().Add(time.Hour).Unix()))
	return allowed
}

func (d *digitalOcean) throttle(w http.ResponseWriter) {
	if w.Header().Get("RateLimit-Remaining") != "0" {
		w.Header().Set("Retry-After", cmp.Or(w.Header().Get("Retry-After"), "1"))
	}
	reply(w, http.StatusTooManyRequests, d.refusal("too_many_requests", "API rate limit exceeded."))
}

func (d *digitalOcean) cannot(message string) (int, object) {
	return http.StatusUnprocessableEntity, d.refusal("unprocessable_entity", message)
}

func newDigitalOcean(w *World) face {
	d := &digitalOcean{calls: map[string][]time.Time{}, rest: rest{w, http.NewServeMux(), func(code, message string) object { return object{"id": code, "message": message} }}}
	w.add(thing{kind: network, name: "default-nyc3"})
	for k, names := range map[kind][2]string{
		server: {"droplets", "droplets"}, image: {"snapshots", "snapshots"}, key: {"account/keys", "ssh_keys"}, network: {"vpcs", "vpcs"},
		firewall: {"firewalls", "firewalls"}, address: {"reserved_ips", "reserved_ips"}, project: {"projects", "projects"}, tag: {"tags", "tags"},
	} {
		path, singular := "/v2/"+names[0], strings.TrimSuffix(names[1], "s")
		d.route("GET "+path, func(r *http.Request) (int, object) {
			return d.page(r, names[1], render(d.listed(k), func(it *thing) object {
				if wanted := r.FormValue("tag_name"); wanted != "" && it.labels[wanted] == "" || k == image && it.state != running {
					return nil
				}
				return d.show(it)
			}))
		})
		d.route("GET "+path+"/{id}", d.on(k, func(_ *http.Request, it *thing) (int, object) { return http.StatusOK, object{singular: d.show(it)} }))
		d.route("DELETE "+path+"/{id}", d.on(k, d.remove))
		if k != server && k != image {
			d.route("POST "+path, func(r *http.Request) (int, object) { return d.create(r, k, singular) })
		}
	}
	d.route("GET /v2/sizes", func(r *http.Request) (int, object) { return d.page(r, "sizes", render(dropletSizes, showDropletSize)) })
	d.route("GET /v2/account", func(*http.Request) (int, object) {
		return http.StatusOK, object{"account": object{
			"droplet_limit": cmp.Or(d.Quota, 1000), "floating_ip_limit": 5, "email": "ops@example.com", "email_verified": true, "status": "active", "status_message": "", "uuid": uuid(0),
		}}
	})
	d.route("GET /v2/actions/{id}", d.on(server, func(_ *http.Request, s *thing) (int, object) { return http.StatusOK, actionOn(s) }))
	d.route("POST /v2/droplets", d.createDroplet)
	d.route("POST /v2/droplets/{id}/actions", d.on(server, d.act))
	d.route("POST /v2/reserved_ips/{id}/actions", d.on(address, func(r *http.Request, a *thing) (int, object) {
		s := d.byID(server, body[godo.ReservedIPCreateRequest](r).DropletID)
		if s == nil || s.locked || a.locked {
			return d.cannot("Droplet already has a pending event.")
		}
		a.locked = true
		d.later(d.Action, nil, func() {
			d.assign(a, s, false)
			a.locked, a.project = false, s.project
		})
		return http.StatusCreated, actionOn(a)
	}))
	d.route("POST /v2/projects/{id}/resources", d.on(project, func(r *http.Request, p *thing) (int, object) {
		for _, urn := range body[struct{ Resources []string }](r).Resources {
			if s := d.byID(server, number(strings.TrimPrefix(urn, "do:droplet:"))); s != nil {
				s.project = p.id
			}
		}
		return http.StatusOK, object{"resources": []int{}}
	}))
	return d
}

// actionOn is the one action that a thing can have, under the thing's own id.
func actionOn(it *thing) object {
	return object{"action": object{"id": it.id, "status": map[bool]string{true: "in-progress", false: "completed"}[it.locked]}}
}

func (d *digitalOcean) page(r *http.Request, plural string, items []object) (int, object) {
	page := cmp.Or(number(r.FormValue("page")), 1)
	shown, more := d.cut(items, page, cmp.Or(number(r.FormValue("per_page")), 20))
	links := object{}
	if more {
		links["pages"] = object{"next": fmt.Sprintf("http://%s%s?page=%d", r.Host, r.URL.Path, page+1)}
	}
	return http.StatusOK, object{plural: shown, "links": links, "meta": object{"total": len(items)}}
}

func (d *digitalOcean) create(r *http.Request, k kind, singular string) (int, object) {
	asked := body[struct {
		godo.FirewallRequest
		Key     string `json:"public_key"`
		Project string `json:"project_id"`
	}](r)
	it, status := thing{kind: k, name: asked.Name}, http.StatusCreated
	switch k {
	case key:
		parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(asked.Key))
		if err != nil {
			return d.cannot("Key invalid type")
		}
		it.name, it.text = ssh.FingerprintLegacyMD5(parsed), asked.Name
	case address:
		it.public, status = d.newAddress(), http.StatusAccepted
		it.name, it.project = it.public, number(asked.Project[len(asked.Project)-12:])
	case firewall:
		if it.text, status = asked.Tags[0], http.StatusAccepted; d.byName(tag, it.text) == nil {
			return d.cannot("tag does not exist")
		}
		for _, rule := range asked.InboundRules {
			if len(rule.Sources.Addresses) > 0 {
				it.ports = append(it.ports, number(rule.PortRange))
			}
		}
	}
	if same := d.byName(k, it.name); same != nil && k == tag {
		return status, object{singular: d.show(same)}
	} else if same != nil {
		return d.cannot("it is already in use on your account")
	}
	return status, object{singular: d.show(d.add(it))}
}

func (d *digitalOcean) createDroplet(r *http.Request) (int, object) {
	asked := body[struct {
		Name, Size string
		Image      any // a slug or a number
		Tags       []string
		Keys       []int  `json:"ssh_keys"`
		UserData   string `json:"user_data"`
		VPC        string `json:"vpc_uuid"`
	}](r)
	id, _ := asked.Image.(float64)
	from, at := d.byID(image, int(id)), slices.IndexFunc(dropletSizes, func(s size) bool { return s.name == asked.Size })
	vpc := d.find(network, func(it *thing) bool { return uuid(it.id) == asked.VPC })
	switch {
	case d.overQuota(1):
		return d.cannot("creating this/these droplet(s) will exceed your droplet limit")
	case d.SoldOut || at < 0:
		return d.cannot("Size is not available in this region.")
	case from != nil && from.size.disk > dropletSizes[at].disk:
		return d.cannot("Cannot create a droplet with a smaller disk than the image.")
	case from == nil && asked.Image != "debian-13-x64" || vpc == nil || len(asked.UserData) > 64<<10 || len(asked.Keys) == 0:
		return d.cannot("invalid request")
	}
	it := thing{name: asked.Name, size: dropletSizes[at], labels: map[string]string{}, uses: []int{vpc.id}}
	for _, name := range asked.Tags {
		if it.labels[name] = name; d.byName(tag, name) == nil {
			d.add(thing{kind: tag, name: name})
		}
	}
	return http.StatusAccepted, object{"droplet": d.show(d.launch(it, int(id), asked.UserData)), "links": object{}}
}

func (d *digitalOcean) act(r *http.Request, s *thing) (int, object) {
	switch asked := body[struct{ Type, Name string }](r); {
	case s.locked:
		return d.cannot("Droplet already has a pending event.")
	case asked.Type == "power_on":
		d.start(s)
	case asked.Type == "snapshot":
		d.capture(s, thing{name: asked.Name})
	default:
		d.stop(s, asked.Type == "shutdown")
	}
	return http.StatusCreated, actionOn(s)
}

func (d *digitalOcean) remove(_ *http.Request, it *thing) (int, object) {
	switch {
	case it.locked:
		return d.cannot("Droplet already has a pending event.")
	case it.kind == server:
		d.destroy(it)
	case d.inUse(it):
		return http.StatusForbidden, d.refusal("forbidden", "Can not delete VPC with members")
	case slices.ContainsFunc(d.things, func(other *thing) bool { return other.project == it.id }):
		return http.StatusPreconditionFailed, d.refusal("precondition_failed", "cannot delete a project with resources")
	default:
		if it.kind == address {
			d.unassign(it)
		}
		d.drop(it)
	}
	return http.StatusNoContent, nil
}

func showDropletSize(s size) object {
	return object{
		"slug": s.name, "vcpus": s.cpus, "memory": s.gb << 10, "disk": s.disk, "price_hourly": s.hourly, "price_monthly": s.hourly * 672,
		"available": true, "regions": []string{"nyc3"}, "description": "Basic", "transfer": 1,
	}
}

func (d *digitalOcean) show(it *thing) object {
	none := []int{}
	region := object{"slug": "nyc3", "name": "New York 3", "available": true, "features": none, "sizes": none}
	switch it.kind {
	case server:
		addresses := []object{{"type": "private", "ip_address": it.private}, {"type": "public", "ip_address": it.public}}
		status := []string{"new", "active", "active", "off", "active"}[it.state]
		if it.state == starting {
			addresses = addresses[:0]
		}
		return object{
			"id": it.id, "name": it.name, "status": status, "locked": it.locked, "created_at": stamp(it.created), "networks": object{"v4": addresses},
			"size": showDropletSize(it.size), "size_slug": it.size.name, "vcpus": it.size.cpus, "memory": it.size.gb << 10, "disk": it.size.disk,
			"tags": slices.Sorted(maps.Keys(it.labels)), "region": region, "image": object{}, "next_backup_window": object{},
			"backup_ids": none, "snapshot_ids": none, "volume_ids": none, "features": none,
		}
	case image:
		return object{
			"id": strconv.Itoa(it.id), "name": it.name, "created_at": stamp(it.created), "min_disk_size": it.size.disk, "size_gigabytes": 1.5,
			"regions": []string{"nyc3"}, "resource_id": "1", "resource_type": "droplet", "tags": none,
		}
	case key:
		return object{"id": it.id, "name": it.text, "fingerprint": it.name, "public_key": "ssh-ed25519"}
	case address:
		shown := object{"ip": it.public, "locked": it.locked, "project_id": uuid(it.project), "region": region, "droplet": nil}
		if s := d.byID(server, it.owner); s != nil {
			shown["droplet"] = d.show(s)
		}
		return shown
	case network:
		return object{"id": uuid(it.id), "name": it.name, "region": "nyc3", "ip_range": "10.77.0.0/20", "default": it.name == "default-nyc3"}
	case tag:
		return object{"name": it.name}
	default:
		return object{"id": uuid(it.id), "name": it.name}
	}
}
