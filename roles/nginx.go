package roles

import (
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

const (
	pageSocket = "/run/primetime-page.sock"
	webSocket  = "/run/primetime-web.sock"
)

func (n Node) nginx(socket string) templates.Nginx {
	return templates.Nginx{Workers: n.CPUs, Connections: min(2*n.connections(), 16384), OpenFiles: n.OpenFiles, Socket: socket}
}

func nginxService(socket string, settings templates.Template) nodeapi.Service {
	return daemon("nginx.service", templates.Unit{Description: "nginx", Settings: []string{
		"Type=forking",
		"PIDFile=/run/nginx.pid",
		"ExecStartPre=/bin/rm -f " + socket,
		"ExecStart=/usr/sbin/nginx",
		"ExecReload=/usr/sbin/nginx -s reload",
		"KillMode=mixed",
	}}, nodeapi.Reload, public("/etc/nginx/nginx.conf", settings))
}

// PageServer serves a balancer's emergency page.
func (n Node) PageServer() nodeapi.Service {
	page := nodeapi.File{Path: nodeapi.ConfigDir + "/emergency.html", Mode: publicMode, Content: n.emergencyPage()}
	service := nginxService(pageSocket, templates.PageServer{Nginx: n.nginx(pageSocket), Page: page.Path, RetryAfter: n.retryAfter()})
	service.Files = append(service.Files, page)
	return service
}

func (n Node) webServer() nodeapi.Service {
	return nginxService(webSocket, templates.WebServer{
		Nginx: n.nginx(webSocket), Timeouts: n.timeouts(), MaxUpload: uint64(n.Config.App.MaxUpload),
		User: nodeapi.AppUser, AppDir: nodeapi.AppDir, QueueSocket: nodeapi.QueueSocket, Assets: assetPattern(),
		RehearsalHost: n.RehearsalHost(), RehearsalSocket: nodeapi.RehearsalSocket, Host: n.Config.Host(),
	})
}
