"""Pictures of one value for each voxel, vertex, parcel or edge."""
