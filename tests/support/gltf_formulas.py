"""The formulas of glTF's material extensions in plain NumPy, over rows of incoming directions. The normal is +Z.

Two things are ours, as in `pbr`: masking is separable, and the base gets what the specular lobe leaves in all.
"""

from types import SimpleNamespace

import numpy as np

from support.shapes import unit

XYZ_TO_RGB = [(3.2404542, -1.5371385, -0.4985314), (-0.969266, 1.8760108, 0.041556), (0.0556434, -0.2040259, 1.0572252)]


def hemisphere(side=300):
    """Evenly spread directions. Each stands for 2 pi over their count."""
    height, turn = (np.mgrid[:side, :side].reshape(2, -1) + 0.5) / side
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.cos(2 * np.pi * turn), radius * np.sin(2 * np.pi * turn), height], 1)


def mix(a, b, share):
    return np.multiply(a, 1 - share) + np.multiply(b, share)


def schlick(f0, cosine):
    return f0 + (1 - f0) * (1 - np.abs(cosine)) ** 5


def dots(a, b):
    return (a * b).sum(-1, keepdims=True)


def ggx(frame, alphas, outgoing, incoming, half):
    """D times G. The rows of `frame` are the tangent, the bitangent and the normal."""
    (at, ab), (t, b, n) = alphas, (half @ frame.T).T
    distribution = at * ab / np.pi * (at * ab / ((ab * t) ** 2 + (at * b) ** 2 + (at * ab * n) ** 2)) ** 2

    def masking(direction):
        t, b, n = (direction @ frame.T).T
        return 2 * abs(n) / (abs(n) + np.sqrt((at * t) ** 2 + (ab * b) ** 2 + n**2))

    return (distribution * masking(outgoing) * masking(incoming))[:, None]


def specular_brdf(frame, alphas, outgoing, incoming):
    """With the cosine."""
    above = dots(incoming, frame[2]) > 0
    return above * ggx(frame, alphas, outgoing, incoming, unit(outgoing + incoming)) / (4 * outgoing @ frame[2])


def sheen_brdf(roughness, outgoing, incoming):
    alpha = roughness**2
    a, b, c, d, e = mix(
        (21.5473, 3.82987, 0.19823, -1.9776, -4.32054),
        (25.3245, 3.32435, 0.16801, -1.27393, -4.85967),
        (1 - alpha) ** 2,
    )

    def fit(x):
        return a / (1 + b * x**c) + d * x + e

    def smith(cosine):
        return np.exp(np.where(cosine < 0.5, fit(cosine), 2 * fit(0.5) - fit(1 - cosine)))

    distribution = (2 + 1 / alpha) * (1 - unit(outgoing + incoming)[:, 2] ** 2) ** (0.5 / alpha) / (2 * np.pi)
    visibility = 1 / ((1 + smith(outgoing[2]) + smith(abs(incoming[:, 2]))) * 4 * outgoing[2])
    return (distribution * visibility * (incoming[:, 2] > 0))[:, None]


def sensitivity(difference, shift):
    phase = 2 * np.pi * difference * 1e-9
    height = np.array([5.4856e-13, 4.4201e-13, 5.2481e-13, 9.747e-14])
    mean = np.array([1.681e6, 1.7953e6, 2.2084e6, 2.2399e6])
    variance = np.array([4.3278e9, 9.3046e9, 6.6121e9, 4.5282e9])
    x, y, z, more_x = (
        height
        * np.sqrt(2 * np.pi * variance)
        * np.cos(mean * phase + shift[[0, 1, 2, 0]])
        * np.exp(-(phase**2) * variance)
    )
    return XYZ_TO_RGB @ np.array([x + more_x, y, z]) / 1.0685e-7


def iridescent_fresnel(ior, f0, thickness, cosine):
    inside, root = np.sqrt(1 - (1 - cosine**2) / ior**2), np.sqrt(np.minimum(f0 + 1e-4, 0.9999))
    base = (1 + root) / (1 - root)
    r12, r23 = schlick(((ior - 1) / (ior + 1)) ** 2, cosine), schlick(((base - ior) / (base + ior)) ** 2, inside)
    r123, shift = np.clip(r12 * r23, 1e-5, 0.9999), np.pi + np.pi * (base < ior)
    rs = (1 - r12) ** 2 * r23 / (1 - r123)
    orders = (r123 ** (m / 2) * 2 * sensitivity(m * 2 * ior * thickness * inside, m * shift) for m in (1, 2))
    return np.clip(r12 + rs + (rs - (1 - r12)) * sum(orders), 0, 1)


def layered_bsdf(parameters, incoming):
    """With the cosine."""
    p = SimpleNamespace(**parameters)
    outgoing, color, all_around = np.array(p.outgoing), np.array(p.color), hemisphere()
    frame = np.array([p.tangent, np.cross((0, 0, 1), p.tangent), (0, 0, 1)])
    alphas = mix(p.roughness**2, 1, p.anisotropy**2), p.roughness**2
    f0 = np.minimum(((p.eta - 1) / (p.eta + 1)) ** 2 * np.array(p.specular_color), 1)

    def filmed(fresnel, f0):
        return mix(
            fresnel, iridescent_fresnel(p.iridescence_ior, f0, p.iridescence_thickness, outgoing[2]), p.iridescence
        )

    def dielectric(cosine):
        return filmed(p.specular * schlick(f0, cosine), p.specular * f0)

    def boundary(cosine):
        beyond = np.sqrt(np.maximum(1 - (1 - cosine**2) / p.eta**2, 0))
        return dielectric(cosine) if p.eta > 1 else np.where(beyond > 0, dielectric(beyond), 1)

    isotropic = specular_brdf(frame, (alphas[1],) * 2, outgoing, all_around) * 2 * np.pi
    left = color * (1 - (isotropic * dielectric(dots(unit(outgoing + all_around), outgoing))).mean(0).max())
    specular, facing = specular_brdf(frame, alphas, outgoing, incoming), dots(unit(outgoing + incoming), outgoing)
    opaque = specular * dielectric(facing) + left * np.maximum(incoming[:, 2:], 0) / np.pi
    if p.has_volume:
        half = unit(outgoing + p.eta * incoming)
        half *= np.sign(half[:, 2:])
        near, far = dots(half, outgoing), dots(half, incoming)
        btdf = ggx(frame, alphas, outgoing, incoming, half) * near * -far / (outgoing[2] * (near + p.eta * far) ** 2)
        passed = btdf * (1 - boundary(near).max(1, keepdims=True)) * ((incoming[:, 2:] < 0) & (near > 0) & (far < 0))
        clear = specular * boundary(facing) + color * passed
    else:
        clear = (
            specular * dielectric(facing)
            + left * specular_brdf(frame, alphas, outgoing, incoming * (1, 1, -1)) / isotropic.mean()
        )
    value = mix(mix(opaque, clear, p.transmission), specular * filmed(schlick(color, facing), color), p.metallic)

    sheen_albedo = sheen_brdf(p.sheen_roughness, outgoing, all_around).mean() * 2 * np.pi
    value = p.sheen * sheen_brdf(p.sheen_roughness, outgoing, incoming) + value * (1 - max(p.sheen) * sheen_albedo)

    normal = np.array(p.clearcoat_normal)
    coat_frame = np.array([np.cross((0, 1, 0), normal), (0, 1, 0), normal])
    coat = specular_brdf(coat_frame, (max(p.clearcoat_roughness**2, 1e-3),) * 2, outgoing, incoming)
    return mix(
        value, coat * ((incoming[:, 2:] > 0) | (not p.transmission)), p.clearcoat * schlick(0.04, outgoing @ normal)
    )
