"""The suites of programs, and the selection of programs by name. A new suite is one more row of `SUITES`."""

import difflib
import importlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from clearwing.tools.scripts import Call, UsageError


@dataclass(frozen=True)
class Suite:
    """Names a module with `WORKLOADS`. `ports` maps a program's name, or its group's, to the module of its port."""

    name: str
    workloads: str
    ports: Mapping[str, str] = field(default_factory=dict, compare=False)

    def programs(self) -> Iterator["Program"]:
        for name, (function, _) in self.table().items():
            yield Program(name, function.__module__.rpartition(".")[2], self)

    def table(self) -> dict:
        os.environ.setdefault("SCIPY_ARRAY_API", "1")  # SciPy reads this once, as it is imported.
        return importlib.import_module(self.workloads).WORKLOADS


@dataclass(frozen=True)
class Program:
    """One benchmark program. Its group is the module that defines it."""

    name: str
    group: str
    suite: Suite

    @property
    def port_module(self) -> str | None:
        module = self.suite.ports.get(self.name) or self.suite.ports.get(self.group)
        return module and f"benchmarks.ports.{module}"

    def load(self, scale: float) -> Call:
        function, make_args = self.suite.table()[self.name]
        return Call(function, make_args(np.random.default_rng(0), scale))


PORTED_SCIENCE = {
    "advection": ("mpdata", "sigma_transport", "parabolic_advection", "flux_corrected_transport"),
    "bits": (
        "morton_codes",
        "match_descriptors",
        "chacha_stream",
        "reversi_mobility",
        "hyperloglog",
        "find_adapter",
        "microscaled_floats",
        "scrub_memory",
        "shuffle_bit_planes",
        "genome_minimisers",
        "scrambled_sobol",
        "erasure_parity",
        "lattice_gas",
        "spin_orbits",
        "hilbert_keys",
        "poker_hands",
        "decode_utf8",
        "rice_encode",
        "clifford_tableau",
        "decode_texture",
        "multiply_posits",
        "sudoku_singles",
        "binary_rank_test",
        "miller_rabin",
        "slater_excitations",
        "sliding_tile_playouts",
        "tmds_encode",
        "wavelet_matrix_quantiles",
        "lattice_encryption",
        "pack_decimals",
        "merkle_tree",
    ),
    "dense": (
        "gram_schmidt",
        "hessenberg_form",
        "jacobi_svd",
        "log_pfaffian",
        "cholesky_update",
        "triangular_root",
        "maximal_volume",
        "chain_eigenstates",
        "skeleton_columns",
        "stepwise_regression",
        "stationary_distribution",
        "frequency_response",
        "gauss_jordan",
        "cholesky_adjoint",
        "bidiagonal_form",
        "aasen_reduction",
        "pivoted_cholesky",
        "secular_eigensystem",
        "cauchy_like_solve",
        "lyapunov_factor",
        "interferometer_mesh",
        "nipals_components",
        "joint_diagonalisation",
        "hessenberg_triangular",
        "lattice_reduction",
        "expectation_propagation",
        "pseudospectrum",
        "eigenvalue_sensitivity",
        "broyden_continuation",
        "bierman_thornton",
        "hirsch_fye",
    ),
    "discrete": (
        "rna_folding",
        "knapsack",
        "seam_carving",
        "change_points",
        "shortest_tour",
        "ctc_loss",
        "dependency_trees",
        "tree_likelihood",
        "hybrid_power_split",
        "optimal_search_tree",
        "read_likelihoods",
        "adaptive_trial",
        "inventory_policy",
        "track_beats",
        "three_way_alignment",
        "soft_decoding",
        "semi_markov_segments",
        "link_cells",
        "spanning_forest",
        "steiner_tree",
        "subsequence_kernel",
        "mean_value_analysis",
        "bayesian_structure",
        "reconcile_trees",
        "unit_commitment",
        "peptide_significance",
        "elastic_registration",
        "guillotine_cutting",
        "vehicle_route_pricing",
        "haplotype_mosaic",
        "rate_control",
    ),
    "fields": (
        "driven_cavity",
        "elastic_waves",
        "redistance",
        "burgers_weno",
        "cahn_hilliard",
        "shallow_ice",
        "ginzburg_landau",
        "dendrite_growth",
        "galerkin_acoustics",
        "magnetised_vortex",
        "soil_infiltration",
        "chiral_magnet",
        "keller_segel",
        "scroll_wave",
        "electrodiffusion",
        "porous_convection",
        "laser_melting",
        "brittle_fracture",
        "active_nematic",
        "wrinkling_film",
        "radiation_moments",
        "grain_growth",
        "wildfire_spread",
        "polymer_stretching",
        "marangoni_spreading",
        "cosmic_preheating",
        "salt_diapir",
        "mean_field_crowd",
        "poroelastic_injection",
        "porous_catalyst",
        "focused_ultrasound",
    ),
    "networks": (
        "digit_classifier",
        "separable_block",
        "capsule_routing",
        "selective_scan",
        "graph_attention",
        "kolmogorov_arnold",
        "mixture_of_experts",
        "additive_attention",
        "deformable_convolution",
        "wavenet_stack",
        "window_attention",
        "triangle_update",
        "rwkv_time_mixing",
        "spline_coupling",
        "continuous_filter",
        "gated_delta_rule",
        "slot_attention",
        "radiance_field",
        "click_probability",
        "turing_memory",
        "liquid_time_constants",
        "physics_informed_loss",
        "involution_layers",
        "equivariant_layers",
        "pool_descriptors",
        "tabular_attention",
        "neural_automaton",
        "dynamic_convolution",
        "point_transformer",
        "neural_forest",
        "mixture_density_network",
    ),
    "particles": (
        "star_cluster",
        "asian_option",
        "fluid_drop",
        "vortex_rings",
        "flocking",
        "settling_spheres",
        "metal_cluster",
        "hermite_orbits",
        "social_forces",
        "born_solvation",
        "dislocation_creep",
        "magnetic_colloids",
        "dusty_plasma",
        "swarmalators",
        "water_forces",
        "post_newtonian",
        "ewald_forces",
        "gay_berne",
        "material_points",
        "stillinger_weber",
        "induced_dipoles",
        "peridynamic_solid",
        "alkane_chains",
        "granular_packing",
        "coulomb_collisions",
        "storage_ring",
        "helium_droplet",
        "dissipative_particles",
        "pusher_suspension",
        "triple_dipole_forces",
        "banana_orbits",
        "nuclear_collision",
    ),
    "signals": (
        "echo_canceller",
        "wavelet_shrinkage",
        "fm_receiver",
        "yin_pitch",
        "velocity_spectrum",
        "burg_spectrum",
        "radar_detection",
        "varispeed_resample",
        "track_satellites",
        "lomb_scargle",
        "hampel_despike",
        "blind_phase_search",
        "single_pulse_search",
        "cochleagram",
        "multiscale_entropy",
        "multiband_compressor",
        "clock_stability",
        "matching_pursuit",
        "multifractal_spectrum",
        "bicoherence",
        "variational_modes",
        "phase_lag_index",
        "suppress_noise",
        "stretch_time",
        "transit_search",
        "pick_arrivals",
        "colour_doppler",
        "ofdm_receiver",
        "separate_speakers",
        "excise_interference",
    ),
    "sparse": (
        "csr_product",
        "ellpack_jacobi",
        "emission_tomography",
        "kaczmarz",
        "chebyshev_moments",
        "poisson_topics",
        "block_bicgstab",
        "gustavson_product",
        "primal_dual_packing",
        "incomplete_lu",
        "implicit_feedback",
        "damped_lsqr",
        "aggregation_multigrid",
        "balance_contacts",
        "belief_propagation",
        "truncated_newton",
        "restarted_gmres",
        "sparse_parafac",
        "approximate_inverse",
        "coarsen_and_interpolate",
        "load_flow",
        "betweenness",
        "tighten_bounds",
        "affinity_propagation",
        "truss_decomposition",
        "uniformisation",
        "factorisation_machine",
        "selected_inversion",
        "multicolour_relaxation",
        "traffic_equilibrium",
        "clear_debts",
    ),
    "vision": (
        "harris_corners",
        "stereo_disparity",
        "bilateral_filter",
        "undistort",
        "oriented_gradients",
        "guided_filter",
        "demosaic",
        "adaptive_equalisation",
        "canny_edges",
        "nonlocal_means",
        "optical_flow",
        "richardson_lucy",
        "frangi_vesselness",
        "slic_superpixels",
        "kuwahara_filter",
        "exposure_fusion",
        "remove_haze",
        "fuse_depths",
        "segment_test_corners",
        "structural_similarity",
        "haralick_texture",
        "subtract_background",
        "radial_symmetry",
        "track_features",
        "scale_space_keypoints",
        "shape_from_focus",
        "binarise_manuscript",
        "domain_transform",
        "field_morphing",
        "deinterlace",
        "drizzle",
    ),
    "weather": (
        "horizontal_diffusion",
        "vorticity_transport",
        "smagorinsky_mixing",
        "stacked_layers",
        "ertel_vorticity",
        "density_current",
        "omega_equation",
        "semi_lagrangian",
        "isoneutral_mixing",
        "sea_ice_drift",
        "warm_rain",
        "subgrid_energy",
        "acoustic_substeps",
        "mountain_wave_drag",
        "shortwave_heating",
        "air_sea_fluxes",
        "floating_layers",
        "wave_forecast",
        "convective_energy",
        "wave_activity_flux",
        "density_jacobian",
        "clear_air_turbulence",
        "hydrostatic_tendencies",
        "hurricane_boundary_layer",
        "frontogenesis",
        "eddy_backscatter",
        "restratification",
    ),
}
SCIENCE_PORTS = {name: f"science.{group}" for group, names in PORTED_SCIENCE.items() for name in names}
PORTED_GROUPS = ("elementwise", "reductions", "stencils", "scalar_loops", "solvers")
SUITES = (
    Suite("main", "benchmarks.workloads", ports={group: group for group in PORTED_GROUPS}),
    Suite("science", "benchmarks.science", ports=SCIENCE_PORTS),
    Suite("unseen", "benchmarks.unseen", ports={"unseen": "unseen"}),
    Suite("textbook", "benchmarks.textbook"),
    Suite("transformer", "benchmarks.transformer"),
    Suite("library", "benchmarks.library_workloads"),
)


def select(names: Sequence[str]) -> list[Program]:
    """Return the programs that the names of programs, groups and suites stand for; without names, the first suite."""
    return list(dict.fromkeys(program for name in names or [SUITES[0].name] for program in _named(name)))


def _named(name: str) -> list[Program]:
    known = set()
    for suite in SUITES:  # One at a time, since a later suite may take seconds to import.
        labels = {program: (program.name, program.group, suite.name) for program in suite.programs()}
        if found := [program for program in labels if name in labels[program]]:
            return found
        known.update(*labels.values())
    hint = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, known, n=1))
    raise UsageError(f"no program, group or suite is called {name!r}{hint}")
