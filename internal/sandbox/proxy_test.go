package sandbox

import "testing"

func TestNormalizeHost(t *testing.T) {
	for text, expected := range map[string]string{
		"Registry.Example.": "registry.example", "a.example:08443": "a.example:8443", "[::1]:4873": "[::1]:4873", "[::ffff:192.0.2.1]": "192.0.2.1",
		"": "", "localhost": "", "*.example": "", "https://a.example": "", "a.example:0": "", "a.example/x": "", "a..example": "", "u@a.example": "",
		"a.example;x": "", "-x": "", "\u212a.example": "", "[fe80::1%eth0]:80": "",
	} {
		if actual, err := NormalizeHost(text); actual != expected || (err == nil) != (expected != "") {
			t.Errorf("NormalizeHost(%q) = %q, %v, expected %q", text, actual, err, expected)
		}
	}
}

func TestProxyPortRules(t *testing.T) {
	p := &proxy{rules: []hostRule{{"a.example", 0}, {"b.example", 8443}}}
	for target, expected := range map[hostRule]bool{
		{"a.example", 443}: true, {"a.example", 80}: true, {"a.example", 22}: false, {"sub.a.example", 443}: false,
		{"b.example", 8443}: true, {"b.example", 443}: false,
	} {
		if actual := p.isAllowed(target); actual != expected {
			t.Errorf("isAllowed(%s) = %t, expected %t", target, actual, expected)
		}
	}
}

// The test opens no connection: checkAddress only classifies an address.
func TestProxyRejectsRebinding(t *testing.T) {
	p := &proxy{rules: []hostRule{{"a.example", 0}, {"10.0.0.7", 0}}}
	for address, expected := range map[string]bool{
		"192.0.2.1:443": true, "[2001:db8::1]:443": true, "10.0.0.7:443": true,
		"10.0.0.8:443": false, "127.0.0.1:443": false, "0.0.0.0:443": false, "169.254.0.1:80": false, "100.64.0.1:443": false, "[::1]:443": false,
		"[::ffff:127.0.0.1]:443": false, "[fd00::1]:443": false, "[fe80::1%eth0]:443": false, "[64:ff9b::a00:8]:443": false,
	} {
		if err := p.checkAddress(hostRule{"a.example", 443}, address); (err == nil) != expected {
			t.Errorf("checkAddress(%s) = %v, expected allowed = %t", address, err, expected)
		}
	}
}
