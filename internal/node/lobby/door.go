package lobby

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
)

// ServeHTTP gets the guarded requests that have no pass, less the early polls that HAProxy has answered.
func (d *desk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	config := d.settings()
	var ticket room.Ticket
	if cookie, err := r.Cookie(nodeapi.TicketCookie); err == nil {
		ticket = room.Unseal(config.TicketKey, cookie.Value)
	}
	verdict, err := d.ask(r.Context(), ticket)
	if err != nil { // the visitor keeps the ticket
		verdict = room.Verdict{State: room.Paused, Poll: time.Second}
	}
	if verdict.Admit {
		d.admit(w, r, verdict)
		return
	}
	if verdict.Ticket.ID != 0 {
		http.SetCookie(w, ticketCookie(r, verdict.Seal(config.TicketKey), 3600))
	}
	if r.Header.Get("Expect") == "" { // most senders read no answer until they have sent everything
		_, _ = io.CopyN(io.Discard, r.Body, config.MaxUpload)
	}
	turnAway(w, r, verdict, config.Pages)
}

func ticketCookie(r *http.Request, value string, life int) *http.Cookie {
	return &http.Cookie{
		Name: nodeapi.TicketCookie, Value: value, Path: "/", MaxAge: life, HttpOnly: true, Secure: r.Header.Get("X-Forwarded-Proto") == "https",
	}
}

// admit hands the request back to HAProxy, which sends it on to the app and adds a pass to the answer.
func (d *desk) admit(w http.ResponseWriter, r *http.Request, verdict room.Verdict) {
	select {
	case <-time.After(verdict.Hold):
	case <-r.Context().Done():
		return
	}
	(&httputil.ReverseProxy{
		Transport: haproxy.Inside,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "inside", p.In.URL.RawQuery
			p.Out.Header.Set("X-Forwarded-For", p.In.Header.Get("X-Real-IP"))
			p.Out.Header.Set("X-Forwarded-Proto", p.In.Header.Get("X-Forwarded-Proto"))
			p.Out.Header.Set(nodeapi.AdmittedHeader, rand.Text())
		},
		ModifyResponse: func(answer *http.Response) error {
			answer.Header.Set(nodeapi.HeldHeader, verdict.Hold.String())
			if verdict.Ticket.ID != 0 && slices.ContainsFunc(answer.Cookies(), func(c *http.Cookie) bool { return c.Name == nodeapi.PassCookie }) {
				answer.Header.Add("Set-Cookie", ticketCookie(r, "", -1).String())
				go d.delivered(verdict.Ticket.ID)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { // mostly a visitor who hung up, so it is not logged
			http.Error(w, "The site did not answer.", http.StatusBadGateway)
		},
	}).ServeHTTP(w, r)
}

// turnAway says what the balancer's config says to an early poll.
func turnAway(w http.ResponseWriter, r *http.Request, verdict room.Verdict, pages map[room.State]string) {
	header, poll, status, shown := w.Header(), strconv.Itoa(int(verdict.Poll.Seconds())), http.StatusOK, verdict.State
	header.Set(nodeapi.RoomHeader, verdict.State.Word())
	header.Set("Cache-Control", "no-store")
	header.Set("Retry-After", poll)
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		header.Set("Refresh", poll)
	} else if status = http.StatusServiceUnavailable; shown != room.SoldOut {
		shown = room.Unsent // with no refresh, which would drop the form
	}
	if accept := r.Header.Get("Accept"); strings.Contains(accept, "json") && !strings.Contains(accept, "html") {
		header.Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"state":%q,"ahead":%d,"wait_seconds":%d,"retry_after":%s}`, verdict.State, verdict.Ahead, verdict.Seconds(), poll)
		return
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	if shown == room.Unsent { // its page tells the visitor when to come back, and does not poll
		verdict.Wait = min(verdict.Wait, room.SafeAbsence)
	}
	page := strings.ReplaceAll(pages[shown], nodeapi.MinutesBlank, strconv.Itoa((verdict.Seconds()+59)/60))
	_, _ = io.WriteString(w, strings.ReplaceAll(page, nodeapi.AheadBlank, strconv.Itoa(verdict.Ahead)))
}
