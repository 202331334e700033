package cloudflaretest

import (
	"net"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// ServeDNS answers with the zone's TXT records, and with loopback for every address. It returns its endpoint.
func (z *Zone) ServeDNS(t *testing.T) string {
	answer := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply, question := new(dns.Msg).SetReply(query), query.Question[0]
		header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
		if reply.Authoritative = true; question.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
		} else if question.Qtype == dns.TypeTXT {
			for _, text := range z.Lookup(strings.TrimSuffix(question.Name, "."), "TXT") {
				reply.Answer = append(reply.Answer, &dns.TXT{Hdr: header, Txt: []string{strings.Trim(text, `"`)}})
			}
		}
		_ = w.WriteMsg(reply)
	})
	for range 20 { // the port that is free for TCP may be taken for UDP
		stream, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { stream.Close() })
		if packets, err := net.ListenPacket("udp4", stream.Addr().String()); err == nil {
			t.Cleanup(func() { packets.Close() })
			go func() { _ = dns.ActivateAndServe(stream, nil, answer) }()
			go func() { _ = dns.ActivateAndServe(nil, packets, answer) }()
			return stream.Addr().String()
		}
	}
	t.Fatal("found no free port")
	return ""
}
