from fedmolar.data.images.preprocessing import robust_range as robust_range
from fedmolar.data.images.preprocessing import to_bytes as to_bytes
