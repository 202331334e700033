//go:build drills

package cloud_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks/cloud/cloudtest"
)

func TestDrillTwoHundredServers(t *testing.T) {
	onEach(t, func(t *testing.T, v vendor) {
		const latency, boot = 250 * time.Millisecond, 30 * time.Second
		world, count := v.start(t, cloudtest.Conditions{Latency: latency, Action: 2 * time.Second}), 200
		empty := world.Things()
		f := v.fleet(t, world.Env, ours)
		if v.Kind == config.Hetzner {
			says(t, f.Admit(t.Context(), nil, layout("", 1, count-1).Machines), "network takes 100")
			expect(t, "calls before the refusal", world.Stats().Calls, 0)
			count = 100
		}
		f.apply(layout("", 1, 0))
		world.Set(func(c *cloudtest.Conditions) { c.Boot = boot })
		if v.Kind == config.DigitalOcean { // so that the set-up's calls are out of the minute that is measured
			time.Sleep(time.Minute)
		}

		f = f.reopen(true)
		began, before, wanted := time.Now(), world.Stats().Calls, layout("", 1, count-1)
		must(t, f.Admit(t.Context(), nil, wanted.Machines[1:]))
		f.apply(wanted)
		// Every limit's burst covers this many servers, so no client can beat one call, the boot and one look.
		took, least := time.Since(began), boot+2*latency
		t.Logf("%d servers in %.1f s with %d calls: %.2fx the least, %s", count, took.Seconds(), world.Stats().Calls-before, took.Seconds()/least.Seconds(), least)
		if took > least*3/2 {
			t.Error("that is over 1.5x")
		}
		expect(t, "servers", len(world.Servers()), count)
		f.down()
		expect(t, "what is left", world.Things(), empty)
		expect(t, "calls over a limit", world.Stats().Exceeded, 0)
	})
}

// TestDrillMoto holds the AWS driver to an emulator that was not written to suit it.
func TestDrillMoto(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address, port := listener.Addr().String(), fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	must(t, listener.Close())
	images := filepath.Join(t.TempDir(), "amis.json")
	must(t, os.WriteFile(images, []byte(`[{"ami_id": "ami-0123456789abcdef0", "name": "debian-13-amd64-20261201-2000", "owner_id": "136693071363", "state": "available",
		"description": "Debian 13", "public": true, "architecture": "x86_64", "image_type": "machine", "root_device_type": "ebs", "root_device_name": "/dev/xvda",
		"virtualization_type": "hvm", "hypervisor": "xen", "platform": null, "sriov": "simple", "image_location": "debian"}]`), 0o600))
	moto := exec.CommandContext(t.Context(), "/var/cache/primetime-test/moto/bin/moto_server", "-H", "127.0.0.1", "-p", port)
	moto.Env = append([]string{"AWS_EC2_METADATA_DISABLED=true"}, "MOTO_AMIS_PATH="+images, "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION=true", "MOTO_ENABLE_KEYPAIR_VALIDATION=true", "MOTO_ENABLE_AMI_VALIDATION=true")
	must(t, moto.Start())
	t.Cleanup(func() { _ = moto.Wait() })
	must(t, wait.Until(t.Context(), time.Second, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	}))

	// moto cannot tag an image's snapshots as it makes them, which EC2 can. That one parameter is taken out.
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		text, _ := io.ReadAll(r.In.Body)
		if strings.Contains(string(text), "Action=CreateImage&") {
			text = regexp.MustCompile(`&TagSpecification\.2\.[^&]*`).ReplaceAll(text, nil)
		}
		r.SetURL(&url.URL{Scheme: "http", Host: address})
		r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
	}})
	defer front.Close()
	ctx, f := t.Context(), vendors[2].fleet(t, cloudtest.AWSEnv(front.URL), ours)
	must(t, f.Admit(ctx, nil, layout("golden", 1, 7).Machines))
	f.bake("golden")
	first := f.apply(layout("golden", 1, 7))
	found, err := f.Discover(ctx)
	must(t, err)
	expect(t, "machines found", len(found), 8)
	must(t, f.PowerOff(ctx, first.Machines[1]))
	_, err = f.PowerOn(ctx, first.Machines[1])
	must(t, err)
	f.apply(layout("golden", 0, 7))
	expect(t, "the address after a replacement", f.apply(layout("golden", 1, 2)).Entry.URL, first.Entry.URL)
	f.down()
	left, err := f.Images().List(ctx)
	must(t, err)
	found, err = f.Discover(ctx)
	must(t, err)
	expect(t, "images and machines left", len(left)+len(found), 0)
}
