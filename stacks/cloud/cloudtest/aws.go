package cloudtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

type aws struct {
	*World
	models   map[string]*model
	buckets  map[string]*bucket
	launched bucket
	tokens   map[string]object
}

// apiError is a refusal's code.
type apiError string

func newAWS(w *World) face {
	a := &aws{World: w, buckets: map[string]*bucket{}, tokens: map[string]object{}, models: map[string]*model{}}
	for _, service := range []string{"ec2", "pricing", "service-quotas"} {
		a.models[service] = loadModel(w.t, service)
	}
	return a
}

// AWSEnv leads the SDK to a URL, and keeps it from the user's files and the instance metadata service.
func AWSEnv(url string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + url, "AWS_ACCESS_KEY_ID=" + Token, "AWS_SECRET_ACCESS_KEY=" + Token, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

func (*aws) env(url string) []string             { return AWSEnv(url) }
func (*aws) check(api http.Handler) http.Handler { return api }

func operationOf(r *http.Request) string {
	_, target, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	return cmp.Or(target, r.FormValue("Action"))
}

func reads(operation string) bool {
	return strings.HasPrefix(operation, "Describe") || strings.HasPrefix(operation, "Get")
}

func (*aws) changes(r *http.Request) bool { return !reads(operationOf(r)) }

func (a *aws) allow(header http.Header, r *http.Request) bool {
	operation, burst, refill := operationOf(r), 50.0, 5.0
	header.Set("Content-Type", cmp.Or(r.Header.Get("Content-Type"), "text/xml")) // which tells refuse the protocol
	switch {
	case reads(operation):
		burst, refill = 100, 20
	case operation == "RunInstances" && !a.launched.take(float64(number(r.FormValue("MaxCount"))), 1000, 2):
		return false
	case operation == "RunInstances" || operation == "StartInstances" || operation == "StopInstances":
		burst, refill = 5, 2
	case operation == "TerminateInstances":
		burst = 100
	}
	a.buckets[operation] = cmp.Or(a.buckets[operation], &bucket{})
	return a.buckets[operation].take(1, burst, refill)
}

func refuse(w http.ResponseWriter, code apiError) {
	status := cmp.Or(map[apiError]int{"RequestLimitExceeded": 503, "InternalError": 500, "InsufficientInstanceCapacity": 500, "AuthFailure": 401}[code], 400)
	if strings.Contains(w.Header().Get("Content-Type"), "json") {
		reply(w, status, object{"__type": code, "message": "refused"})
		return
	}
	w.WriteHeader(status)
	writeXML(w, "Response", object{"Errors": object{"Error": object{"Code": code, "Message": "refused"}}})
}

func (*aws) throttle(w http.ResponseWriter) { refuse(w, "RequestLimitExceeded") }
func (*aws) fail(w http.ResponseWriter)     { refuse(w, "InternalError") }

func (a *aws) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.Contains(r.Header.Get("Authorization"), "Credential="+Token+"/") {
		refuse(w, "AuthFailure")
		return
	}
	operation, service, inputName, outputName := operationOf(r), "ec2", queryName, xmlName
	var input, output object
	var refusal apiError
	if r.Header.Get("X-Amz-Target") != "" {
		input, inputName, outputName = body[object](r), jsonName, jsonName
		service, output = a.consult(operation, input)
	} else {
		input = parseQuery(r.PostForm)
		output, refusal = a.ec2(operation, input)
	}
	if m := a.models[service]; m != nil {
		shapes := m.Operations[operation]
		faults := m.faults(operation, shapes.Input.Shape, input, inputName)
		if len(output) > 0 {
			faults = append(faults, m.faults(operation+"Response", shapes.Output.Shape, output, outputName)...)
		}
		if len(faults) > 0 {
			a.t.Errorf("%s breaks the spec: %q", operation, faults[:min(len(faults), 5)])
		}
	}
	switch {
	case refusal != "":
		refuse(w, refusal)
	case service == "ec2":
		writeXML(w, operation+"Response", output)
	default:
		_ = json.NewEncoder(w).Encode(output)
	}
}

// consult answers for the price list and for Service Quotas.
func (a *aws) consult(operation string, input object) (service string, output object) {
	if operation == "GetServiceQuota" {
		quota := 5
		if input["QuotaCode"] == "L-1216C47A" {
			quota = 2 * cmp.Or(a.Quota, 1000)
		}
		return "service-quotas", object{"Quota": object{"Value": quota}}
	}
	prices := map[any]float64{"gp3": 0.08, "VPCPublicIPv4Address": 0.005}
	for _, s := range instanceTypes {
		prices[s.name] = s.hourly
	}
	list := []string{}
	for _, filter := range itemsOf(input["Filters"]) {
		if price := prices[filter.(object)["Value"]]; price > 0 {
			list = append(list, fmt.Sprintf(`{"terms": {"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"pricePerUnit": {"USD": "%f"}}}}}}}`, price))
		}
	}
	return "pricing", object{"PriceList": list}
}
