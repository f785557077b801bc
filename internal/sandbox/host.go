package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// maxHostLength is the length limit of a DNS name.
const maxHostLength = 253

// hostRule is a host name or IP address, and a port. Port zero stands for 80 and 443.
type hostRule struct {
	host string
	port uint16
}

// NormalizeHost validates an entry of Spec.AllowedHosts and returns its canonical form. An entry
// is HOST, which allows ports 80 and 443, or HOST:PORT. A loopback host needs a port.
func NormalizeHost(text string) (string, error) {
	rule, err := parseAllowedHost(text)
	return rule.String(), err
}

func parseAllowedHost(text string) (hostRule, error) {
	rule, err := parseHostRule(text)
	if err == nil && rule.isLoopback() && rule.port == 0 {
		return hostRule{}, fmt.Errorf("loopback host %q needs a port, such as localhost:4873", text)
	}
	return rule, err
}

func parseHostRule(text string) (hostRule, error) {
	rule := hostRule{host: text}
	if host, portText, err := net.SplitHostPort(text); err == nil {
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || port == 0 {
			return hostRule{}, fmt.Errorf("host %q must be HOST or HOST:PORT, with a port from 1 to 65535", text)
		}
		rule = hostRule{host: host, port: uint16(port)}
	}
	if address, err := netip.ParseAddr(strings.Trim(rule.host, "[]")); err == nil && address.Zone() == "" {
		rule.host = address.Unmap().String()
		return rule, nil
	}
	if !isHostName(rule.host) {
		return hostRule{}, fmt.Errorf("host %q must be an ASCII host name or an IP address, with an optional port and no scheme, path or wildcard", text)
	}
	rule.host = strings.ToLower(strings.TrimSuffix(rule.host, "."))
	return rule, nil
}

func isHostName(name string) bool {
	for label := range strings.SplitSeq(strings.TrimSuffix(name, "."), ".") {
		if label == "" || label[0] == '-' || strings.Trim(label, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") != "" {
			return false
		}
	}
	return len(name) <= maxHostLength
}

func (r hostRule) String() string {
	if r.port == 0 {
		return r.host
	}
	return net.JoinHostPort(r.host, strconv.Itoa(int(r.port)))
}

func (r hostRule) isLoopback() bool {
	address, err := netip.ParseAddr(r.host)
	return r.host == "localhost" || (err == nil && address.IsLoopback())
}

func (r hostRule) hasDefaultPort() bool { return r.port == 80 || r.port == 443 }

func (r hostRule) allows(target hostRule) bool {
	return r.host == target.host && (r.port == target.port || (r.port == 0 && target.hasDefaultPort()))
}
