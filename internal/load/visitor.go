package load

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// visitor is a browser that runs no script. It has its own connection, address and cookies.
type visitor struct {
	*crowd
	number           int64
	transport        *http.Transport
	jar              http.CookieJar
	returning        bool
	queued, admitted bool
	at               *url.URL
	body             []byte
	fetched          []string
}

// errLeft ends a journey in which nothing has failed.
var errLeft = errors.New("the visitor has left")

func (c *crowd) visit(journey config.Journey, n uint64) {
	const mostJars = 1000
	v := &visitor{crowd: c, number: c.First + int64(n)}
	defer c.present.Add(-1)
	if c.present.Add(1) > mostAtOnce {
		c.record(func(r *Result) { r.Strained = fmt.Sprintf("it had %d visitors at once", mostAtOnce) })
		c.end()
		return
	}
	c.record(func(r *Result) {
		r.second(time.Since(c.began)).Visitors++
		if v.returning = len(c.jars) > 0 && int(n*37%100) < c.Returning; v.returning {
			v.jar, c.jars = c.jars[0], c.jars[1:]
		}
	})
	if !v.returning {
		v.jar, _ = cookiejar.New(nil) // only options can fail
	}
	v.at, _ = url.Parse(c.Origin)
	v.transport = &http.Transport{DialContext: v.dial, DisableCompression: true}
	defer v.transport.CloseIdleConnections()
	for i, step := range journey.Steps {
		if v.take(step, StepName(journey, i)) != nil {
			return
		}
	}
	c.record(func(*Result) {
		if len(c.jars) < mostJars && len(journey.Steps) == 1 { // one who has signed in would not find the same forms again
			c.jars = append(c.jars, v.jar)
		}
	})
}

// StepName is a step's key in a Result.
func StepName(journey config.Journey, index int) string {
	step := journey.Steps[index]
	verb := map[string]string{step.Get: "get", step.Submit: "submit", step.Post: "post"}[step.Path()]
	return fmt.Sprintf("%s, %d: %s %s", journey.Name, index+1, verb, step.Path())
}

func (v *visitor) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", v.Balancers[v.number%int64(len(v.Balancers))])
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.EADDRNOTAVAIL) {
		v.record(func(r *Result) { r.Strained = "it ran out of descriptors or ports" })
	}
	if err != nil {
		return nil, err
	}
	_ = conn.(*net.TCPConn).SetLinger(0) // or closed connections would use up the generator's ports
	if v.TLS {
		return tls.Client(conn, &tls.Config{InsecureSkipVerify: true}), nil // a private address, for which no certificate is made
	}
	return conn, nil
}

// call is a request, which can be sent again.
type call struct {
	method string
	target *url.URL
	header http.Header
	body   []byte
}

// answer is a response that has been read.
type answer struct {
	code   int
	header http.Header
	body   []byte
}

func (a *answer) status() string { return fmt.Sprint(a.code, " ", http.StatusText(a.code)) }

func (v *visitor) fill(text string) string {
	return strings.ReplaceAll(text, config.Placeholder, strconv.FormatInt(v.number, 10))
}

func (v *visitor) prepare(step config.JourneyStep) (c call, err error) {
	c = call{method: http.MethodGet, header: http.Header{}}
	if c.target, err = v.at.Parse(v.fill(step.Path())); err != nil {
		return c, err
	}
	if step.Get == "" {
		if err := v.enclose(&c, step); err != nil {
			return c, err
		}
	}
	for name, value := range step.Headers {
		c.header.Set(name, v.fill(value))
	}
	return c, nil
}

// enclose gives a request its body, and the tokens that the usual frameworks look for.
func (v *visitor) enclose(c *call, step config.JourneyStep) error {
	last, sent := parse(v.body), form{method: http.MethodPost, fields: url.Values{}}
	if step.Submit != "" {
		var actions []string
		at := slices.IndexFunc(last.forms, func(f form) bool {
			action, err := v.at.Parse(f.action)
			if err != nil || !v.owns(action) {
				return false
			}
			actions = append(actions, action.Path)
			found := cmp.Or(action.Path, "/") == c.target.Path && (c.target.RawQuery == "" || c.target.RawQuery == action.RawQuery)
			if found {
				c.target = action
			}
			return found
		})
		if at < 0 {
			return fmt.Errorf("%s has no form with that action, only %q", v.at.Path, slices.Compact(actions))
		}
		sent = last.forms[at]
	}
	for name, value := range step.Fields {
		sent.fields.Set(name, v.fill(value))
	}
	if c.method = sent.method; c.method == http.MethodGet {
		c.target.RawQuery = sent.fields.Encode()
		return nil
	}
	body, kind := sent.encode()
	if step.JSON != "" {
		body, kind = []byte(v.fill(step.JSON)), "application/json"
	}
	c.body, c.header = body, http.Header{"Content-Type": {kind}, "Origin": {v.Origin}, "Referer": {v.at.String()}}
	if last.token != "" {
		c.header.Set("X-CSRF-Token", last.token)
	}
	for _, cookie := range v.jar.Cookies(c.target) {
		if header := map[string]string{"csrftoken": "X-CSRFToken", "XSRF-TOKEN": "X-XSRF-Token"}[cookie.Name]; header != "" {
			token, _ := url.QueryUnescape(cookie.Value)
			c.header.Set(header, token)
		}
	}
	return nil
}

func (v *visitor) owns(target *url.URL) bool {
	return target.Host == v.at.Host || slices.Contains(v.Names, target.Hostname())
}

// take does a step, with its redirects and a new visitor's assets.
func (v *visitor) take(step config.JourneyStep, name string) (err error) {
	defer func() {
		if err != nil && !errors.Is(err, errLeft) && v.ctx.Err() == nil {
			v.record(func(r *Result) {
				r.second(min(time.Since(v.began), v.Ramp+v.Hold-1)).Failed++
				r.step(name).Failed++
				r.fail(name+": "+err.Error(), 1)
			})
		}
	}()
	c, err := v.prepare(step)
	if err != nil {
		return err
	}
	response, err := v.follow(c, name, step.Status)
	if err != nil {
		return err
	} else if response.code == step.Status {
		return errLeft
	} else if !bytes.Contains(v.body, []byte(v.fill(step.Expect))) {
		return fmt.Errorf("the answer lacks %q", step.Expect)
	}
	if v.returning || !strings.Contains(response.header.Get("Content-Type"), "html") {
		return nil
	}
	return v.fetchAssets(name)
}

// fetchAssets takes a step's page to have the same ones each time, and skips those of the visitor's earlier pages.
func (v *visitor) fetchAssets(name string) error {
	const mostAssets = 40
	assets, known := v.assets.Load(name)
	if !known {
		assets, _ = v.assets.LoadOrStore(name, parse(v.body).assets)
	}
	for _, asset := range assets.([]string) {
		target, err := v.at.Parse(asset)
		if err != nil || !v.owns(target) || slices.Contains(v.fetched, target.Path) || len(v.fetched) == mostAssets {
			continue
		}
		v.fetched = append(v.fetched, target.Path)
		if response, err := v.send(call{method: http.MethodGet, target: target}, assetsStep); err != nil {
			return err
		} else if response.code >= http.StatusInternalServerError {
			return errors.New("an asset answers " + response.status())
		}
	}
	return nil
}

const assetsStep = "styles, scripts and images"

func (v *visitor) follow(c call, name string, excused int) (*answer, error) {
	for redirects := 0; redirects < 10; {
		response, err := v.send(c, name)
		if err != nil {
			return nil, err
		}
		next, noLocation := c.target.Parse(response.header.Get("Location"))
		switch code := response.code; {
		case response.header.Get(nodeapi.RoomHeader) != "":
			seconds, _ := strconv.Atoi(response.header.Get("Retry-After"))
			select {
			case <-v.over:
				return nil, errLeft
			case <-time.After(time.Duration(max(1, seconds)) * time.Second):
			}
		case code >= http.StatusBadRequest && code != excused:
			return nil, errors.New("it answers " + response.status())
		case code/100 == 3 && response.header.Get("Location") != "" && noLocation == nil && v.owns(next):
			if c.target, redirects = next, redirects+1; code != http.StatusTemporaryRedirect && code != http.StatusPermanentRedirect {
				c = call{method: http.MethodGet, target: next}
			}
		default: // which includes being sent to another site, such as a payment page
			body := response.body
			if response.header.Get("Content-Encoding") == "gzip" {
				if unpacked, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
					body, _ = io.ReadAll(io.LimitReader(unpacked, nodeapi.MaxPageBytes)) // a damaged page lacks what is expected
				}
			}
			v.at, v.body = c.target, body
			return response, nil
		}
	}
	return nil, errors.New("it redirects in a loop")
}

func (v *visitor) send(c call, name string) (*answer, error) {
	ctx, cancel := context.WithTimeout(v.ctx, v.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, c.method, "http://"+v.Host+c.target.RequestURI(), bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	// Each visitor has an address in the range that is set aside for benchmarks.
	request.Header = http.Header{
		"Accept": {"text/html,*/*"}, "Accept-Encoding": {"gzip"}, "User-Agent": {"Mozilla/5.0 (primetime rehearsal)"},
		"X-Forwarded-Proto": {c.target.Scheme}, "X-Forwarded-For": {fmt.Sprintf("198.18.%d.%d", byte(v.number>>8), byte(v.number))},
	}
	maps.Copy(request.Header, c.header)
	for _, cookie := range v.jar.Cookies(c.target) {
		request.AddCookie(cookie)
	}
	defer time.AfterFunc(v.Patience, func() {
		v.record(func(r *Result) { r.CutShort = true })
		v.end()
	}).Stop()
	began := time.Now()
	var body []byte
	response, err := v.transport.RoundTrip(request)
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(response.Body, nodeapi.MaxPageBytes))
		response.Body.Close()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("no answer within %s", v.Timeout)
	} else if broken, ok := errors.AsType[*net.OpError](err); ok {
		return nil, broken.Err // without the port, which would make each a reason of its own
	} else if err != nil {
		return nil, err
	}
	v.jar.SetCookies(c.target, response.Cookies())
	v.count(response, name, began)
	return &answer{response.StatusCode, response.Header, body}, nil
}

func (v *visitor) count(response *http.Response, name string, began time.Time) {
	held, _ := time.ParseDuration(response.Header.Get(nodeapi.HeldHeader)) // which no number of nodes would shorten
	took, waits, layer := time.Since(began)-held, response.Header.Get(nodeapi.RoomHeader) != "", response.Header.Get("Primetime-Cache")
	passes := slices.ContainsFunc(response.Cookies(), func(cookie *http.Cookie) bool { return cookie.Name == nodeapi.PassCookie })
	var sample Traffic
	if sample.All.add(took); layer != "balancer" && layer != "node" && name != assetsStep {
		sample.App = sample.All
	}
	v.record(func(r *Result) {
		if r.second(time.Since(v.began)).Answered++; (waits || passes) && !v.queued {
			r.Queued, v.queued = r.Queued+1, true
		}
		if passes && !v.admitted {
			r.Admitted, v.admitted = r.Admitted+1, true
		}
		if waits {
			return
		}
		r.second(began.Sub(v.began)).merge(sample)
		if r.step(name).merge(sample); v.admitted {
			r.step(name).Admitted += sample.App.Count()
		}
	})
}
