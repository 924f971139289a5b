"""What dist_test and fake_apiserver share: readers for what users type, and process plumbing."""
