package pid1

import "strconv"

// ListProxyVariables returns the environment variables that direct programs to the proxy on port.
func ListProxyVariables(port int) []string {
	const directHosts = "localhost,127.0.0.1,::1,0.0.0.0"
	variables := []string{"NO_PROXY=" + directHosts, "no_proxy=" + directHosts, "NODE_USE_ENV_PROXY=1"}
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"} {
		variables = append(variables, name+"=http://127.0.0.1:"+strconv.Itoa(port))
	}
	return variables
}
