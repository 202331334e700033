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

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/primetime-cli/primetime/internal/spectest"
)

type hetzner struct {
	rest
	budget bucket
}

var hetznerSizes = []size{{"cpx32", 4, 8, 160, 0.0168}, {"cpx22", 2, 4, 80, 0.0096}, {"cx23", 2, 4, 40, 0.0048}}

func (*hetzner) env(url string) []string {
	return []string{"HCLOUD_ENDPOINT=" + url + "/v1", "HCLOUD_TOKEN=" + Token}
}

func (h *hetzner) check(api http.Handler) http.Handler {
	return spectest.OpenAPI{File: "hetzner.openapi.json", Base: "/v1", Responses: true, Mend: func(components *openapi3.Components) {
		server := components.Schemas["server"].Value // the API has since dropped this field
		server.Required = slices.DeleteFunc(server.Required, func(name string) bool { return name == "datacenter" })
	}}.Check(h.t, api)
}

func (h *hetzner) allow(header http.Header, _ *http.Request) bool {
	allowed := h.budget.take(1, 3600, 1)
	header.Set("RateLimit-Limit", "3600")
	header.Set("RateLimit-Remaining", strconv.Itoa(3600-int(h.budget.spent)))
	header.Set("RateLimit-Reset", fmt.Sprint(time.Now().Unix()+int64(h.budget.spent)))
	return allowed
}

func (h *hetzner) throttle(w http.ResponseWriter) {
	reply(w, http.StatusTooManyRequests, h.refusal("rate_limit_exceeded", "limit of 3600 requests per hour reached"))
}

func newHetzner(w *World) face {
	h := &hetzner{rest: rest{w, http.NewServeMux(), func(code, message string) object {
		return object{"error": object{"code": code, "message": message, "details": nil}}
	}}}
	for k, plural := range map[kind]string{
		server: "servers", image: "images", key: "ssh_keys", network: "networks", firewall: "firewalls", group: "placement_groups", address: "floating_ips",
	} {
		h.route("GET /v1/"+plural, func(r *http.Request) (int, object) {
			label, value, _ := strings.Cut(r.FormValue("label_selector"), "=")
			return h.page(r, plural, render(h.listed(k), func(it *thing) object {
				if it.labels[label] != value || it.name != cmp.Or(r.FormValue("name"), it.name) {
					return nil
				}
				return h.show(it)
			}))
		})
		h.route("DELETE /v1/"+plural+"/{id}", h.on(k, h.remove))
		if k != server && k != image {
			h.route("POST /v1/"+plural, func(r *http.Request) (int, object) { return h.create(r, k, strings.TrimSuffix(plural, "s")) })
		}
	}
	h.route("GET /v1/server_types", func(r *http.Request) (int, object) {
		return h.page(r, "server_types", render(hetznerSizes, h.showSize))
	})
	h.route("GET /v1/locations", func(r *http.Request) (int, object) { return h.page(r, "locations", []object{falkenstein()}) })
	h.route("GET /v1/pricing", func(*http.Request) (int, object) {
		monthly := object{"price_per_gb_month": euros(0.011)}
		return http.StatusOK, object{"pricing": object{
			"currency": "EUR", "vat_rate": "19", "image": monthly, "volume": monthly, "server_backup": object{"percentage": "20"},
			"floating_ip": object{"price_monthly": euros(3.65)}, "server_types": []int{}, "load_balancer_types": []int{},
			"floating_ips": []object{{"type": "ipv4", "prices": []object{{"location": "fsn1", "price_monthly": euros(3.65)}}}},
			"primary_ips":  []object{{"type": "ipv4", "prices": []object{{"location": "fsn1", "price_hourly": euros(0.0008), "price_monthly": euros(0.5)}}}},
		}}
	})
	h.route("GET /v1/actions/{id}", func(*http.Request) (int, object) {
		done := action()
		done["status"], done["progress"], done["finished"] = "success", 100, stamp(time.Now())
		return http.StatusOK, object{"action": done}
	})
	h.route("POST /v1/servers", h.createServer)
	h.route("POST /v1/servers/{id}/actions/{action}", h.on(server, h.act))
	h.route("POST /v1/floating_ips/{id}/actions/{action}", h.on(address, func(r *http.Request, a *thing) (int, object) {
		if h.unassign(a); r.PathValue("action") == "assign" {
			s := h.byID(server, body[struct{ Server int }](r).Server)
			if s == nil || s.locked {
				return http.StatusLocked, h.refusal("locked", "the server is locked")
			}
			h.assign(a, s, true)
		}
		return http.StatusCreated, object{"action": action()}
	}))
	return h
}

func (h *hetzner) page(r *http.Request, plural string, items []object) (int, object) {
	page, length := cmp.Or(number(r.FormValue("page")), 1), min(cmp.Or(number(r.FormValue("per_page")), 25), 50)
	shown, more := h.cut(items, page, length)
	paging := object{"page": page, "per_page": length, "previous_page": nil, "next_page": nil, "last_page": nil, "total_entries": len(items)}
	if more {
		paging["next_page"] = page + 1
	}
	return http.StatusOK, object{plural: shown, "meta": object{"pagination": paging}}
}

func (h *hetzner) taken() (int, object) {
	return http.StatusConflict, h.refusal("uniqueness_error", "name is already used")
}

func (h *hetzner) create(r *http.Request, k kind, singular string) (int, object) {
	asked := body[struct {
		Name   string
		Labels map[string]string
		Rules  []struct{ Port string }
	}](r)
	it := thing{kind: k, name: asked.Name, labels: asked.Labels}
	if k == address {
		it.public = h.newAddress()
		it.name = it.public
	}
	if h.byName(k, it.name) != nil {
		return h.taken()
	}
	for _, rule := range asked.Rules {
		if rule.Port != "" {
			it.ports = append(it.ports, number(rule.Port))
		}
	}
	return http.StatusCreated, object{singular: h.show(h.add(it))}
}

func (h *hetzner) createServer(r *http.Request) (int, object) {
	asked := body[schema.ServerCreateRequest](r)
	it, from := thing{name: asked.Name, labels: *asked.Labels, uses: []int{int(asked.PlacementGroup), int(append(asked.Networks, 0)[0])}}, h.byID(image, int(asked.Image.ID))
	for _, attached := range asked.Firewalls {
		it.uses = append(it.uses, int(attached.Firewall))
	}
	sharing := func(id int) int {
		return len(slices.DeleteFunc(h.all(server), func(s *thing) bool { return id == 0 || !slices.Contains(s.uses, id) }))
	}
	at := slices.IndexFunc(hetznerSizes, func(s size) bool { return s.name == asked.ServerType.Name })
	switch {
	case h.byName(server, it.name) != nil:
		return h.taken()
	case h.overQuota(1) || sharing(it.uses[1]) >= 100:
		return http.StatusForbidden, h.refusal("resource_limit_exceeded", "server limit reached")
	case sharing(it.uses[0]) >= 9: // as has been reported of the tenth
		return http.StatusUnprocessableEntity, h.refusal("placement_group_member_limit_reached", "the placement group is full")
	case h.SoldOut || asked.ServerType.Name == "cx23":
		return http.StatusPreconditionFailed, h.refusal("resource_unavailable", "the server type is unavailable")
	case at < 0 || len(asked.UserData) > 32<<10 || len(asked.Name) > 63 || len(asked.SSHKeys) == 0,
		from == nil && asked.Image.Name != "debian-13", from != nil && (from.state != running || from.size.disk > hetznerSizes[at].disk):
		return http.StatusUnprocessableEntity, h.refusal("invalid_input", "invalid input")
	}
	it.size = hetznerSizes[at]
	return http.StatusCreated, object{"server": h.show(h.launch(it, int(asked.Image.ID), asked.UserData)), "action": action(), "next_actions": []int{}, "root_password": nil}
}

func (h *hetzner) act(r *http.Request, s *thing) (int, object) {
	answer := object{"action": action()}
	switch name := r.PathValue("action"); {
	case s.locked:
		return http.StatusLocked, h.refusal("locked", "the server is locked")
	case name == "poweron":
		h.start(s)
	case name == "create_image":
		asked := body[schema.ServerActionCreateImageRequest](r)
		answer["image"] = h.show(h.capture(s, thing{labels: *asked.Labels, text: *asked.Description}))
	default:
		h.stop(s, name == "shutdown")
	}
	return http.StatusCreated, answer
}

func (h *hetzner) remove(_ *http.Request, it *thing) (int, object) {
	switch {
	case it.locked && it.state != starting:
		return http.StatusLocked, h.refusal("locked", "it is locked")
	case it.kind == server:
		h.destroy(it)
		return http.StatusOK, object{"action": action()}
	case h.inUse(it):
		return http.StatusUnprocessableEntity, h.refusal("resource_in_use", "it is in use")
	case it.kind == address && it.owner != 0:
		return http.StatusUnprocessableEntity, h.refusal("must_be_unassigned", "it must be unassigned")
	}
	h.drop(it)
	return http.StatusNoContent, nil
}

func action() object {
	return object{"id": 1, "command": "action", "status": "running", "progress": 0, "started": stamp(time.Now()), "finished": nil, "error": nil, "resources": []int{}}
}

func falkenstein() object {
	return object{"id": 1, "name": "fsn1", "city": "Falkenstein", "country": "DE", "description": "", "latitude": 50.4, "longitude": 12.3, "network_zone": "eu-central"}
}

func euros(net float64) object {
	return object{"net": fmt.Sprint(net), "gross": fmt.Sprint(net * 1.19)}
}

func (*hetzner) showSize(s size) object {
	return object{
		"id": s.disk, "name": s.name, "description": s.name, "cores": s.cpus, "memory": s.gb, "disk": s.disk,
		"architecture": "x86", "cpu_type": "shared", "storage_type": "local", "deprecated": false,
		"locations": []object{{"id": 1, "name": "fsn1", "deprecation": nil, "available": s.name != "cx23"}},
		"prices":    []object{{"location": "fsn1", "included_traffic": 1, "price_hourly": euros(s.hourly), "price_monthly": euros(s.hourly * 624), "price_per_tb_traffic": euros(1)}},
	}
}

func (h *hetzner) show(it *thing) object {
	none := []int{}
	shown := object{"id": it.id, "name": it.name, "labels": it.labels, "created": stamp(it.created), "protection": object{"delete": false, "rebuild": false}}
	var more object
	switch it.kind {
	case server:
		more = object{
			"status": []string{"initializing", "running", "stopping", "off", "deleting"}[it.state], "locked": it.locked, "rescue_enabled": false,
			"server_type": h.showSize(it.size), "location": falkenstein(), "primary_disk_size": it.size.disk, "private_net": none,
			"public_net":    object{"floating_ips": none, "ipv6": nil, "ipv4": object{"ip": it.public, "blocked": false, "dns_ptr": ""}},
			"backup_window": nil, "image": nil, "iso": nil, "included_traffic": nil, "ingoing_traffic": nil, "outgoing_traffic": nil,
		}
		if it.state != starting && it.uses[1] != 0 {
			more["private_net"] = []object{{"ip": it.private, "network": it.uses[1]}}
		}
	case image:
		more = object{
			"type": "snapshot", "status": []string{"creating", "available"}[it.state], "description": it.text, "disk_size": it.size.disk, "image_size": 1.5,
			"architecture": "x86", "os_flavor": "debian", "name": nil, "os_version": nil, "bound_to": nil, "created_from": nil, "deleted": nil, "deprecated": nil,
		}
	case address:
		more = object{"type": "ipv4", "ip": it.public, "server": nil, "blocked": false, "description": nil, "dns_ptr": none, "home_location": falkenstein()}
		if it.owner != 0 {
			more["server"] = it.owner
		}
	case key:
		more = object{"fingerprint": "00", "public_key": "ssh-ed25519"}
	case network:
		more = object{"ip_range": "10.77.0.0/16", "routes": none, "servers": none, "subnets": none, "expose_routes_to_vswitch": false}
	case firewall:
		more = object{"applied_to": none, "rules": none}
	default:
		more = object{"type": "spread", "servers": none}
	}
	maps.Copy(shown, more)
	return shown
}
